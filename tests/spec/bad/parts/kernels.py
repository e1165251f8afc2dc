def row_sum(x, out):
    """Only its name is read."""
