"""A score as text, JSON, LCOV and one HTML page."""
