"""A spec's case as a subject."""
