"""Pure functions from tensors, IR and exceptions to findings."""
