"""Mistakes in an entry's Python that show without running it."""
