"""Checks for a launch that is replayed. With no reference, they compare its runs with each other."""
