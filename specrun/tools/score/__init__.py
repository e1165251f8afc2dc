"""How much would the specs catch? Coverage of their kernels, mutants of them, and advice that has been run."""
