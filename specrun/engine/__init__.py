"""Runs a subject, changes one thing at a time, applies the checks, and gives a verdict."""
