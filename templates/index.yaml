description: >-
  A block of SIDE elements a side, indexed by an op such as "[None, :]" and broadcast along each new dimension.
matrix:
  SIDE: [32]
tensors:
  x:
    shape: "[SIDE] * op.count(':')"
  out:
    shape: "[SIDE] * (op.count(',') + 1)"
expect:
  out: x[{{ (op ~ "").strip("[]") }}].expand(out.shape)
tolerance: {exact: true}
