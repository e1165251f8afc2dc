"""Outcomes as text, JSON, HTML and standalone scripts. It imports no torch."""
