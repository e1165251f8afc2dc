"""Runs code on fresh, guarded tensors, and evaluates its reference. Specs and functions each supply a `Definition`."""
