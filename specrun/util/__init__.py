"""Small helpers that several packages share. They import the standard library alone."""
