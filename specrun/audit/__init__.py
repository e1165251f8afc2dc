"""Checks each Triton launch of a program that has no spec. It knows nothing of pytest, which is one way to start it."""
