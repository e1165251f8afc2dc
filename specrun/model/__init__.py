"""Frozen, typed, plain data that every other part shares. It imports the standard library alone."""
