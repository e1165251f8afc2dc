description: >-
  One atomic (add, max, min, and, or, xor, xchg or cas) on a scalar or a block of one or two dimensions. `sharing`
  elements meet in each cell; where that is 1 and `returns` is true, the values returned are checked too. The axis
  `mask` is none, prefix, alternate or nothing (no element takes part); `sem` and `scope` are passed on if set.
shapes: [[128]]
matrix:
  sharing: [1]
  returns: [true]
  mask: [none]
  sem: [""]
  scope: [""]
setup: |
  def operands(numbers, dtype):
      """Small floats add exactly in any order. None is -0.0, which cas tells from 0.0."""
      return (numbers * 3).round() / 2 + 0 if dtype.is_floating_point else numbers

  def taking_part(mask, size):
      at = np.arange(size)
      return {"none": at >= 0, "prefix": at < size - size // 3, "alternate": at % 2 == 0, "nothing": at < 0}[mask]

  def cells_after(op, cells, x, mask, unsigned):
      cells, (values, wanted) = (each.cpu().numpy().astype(np.uint64) if unsigned else each.cpu().numpy()
                                 for each in (cells, x))
      active = taking_part(mask, len(values))
      if op in ("xchg", "cas"):
          return np.where(active & (cells == wanted if op == "cas" else True), values, cells)
      combine = {"add": np.add, "max": np.maximum, "min": np.minimum,
                 "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}[op]
      combine.at(cells, np.flatnonzero(active) % len(cells), values[active])
      return cells
tensors:
  x:  # the values, then those that cas compares with
    shape: [2, SIZE]
    values: operands(typical(), {{ dtype | default(float32) }})
  cells:
    shape: [CELLS]
    values: >-
      np.where(np.arange(CELLS) % 3 == 0, x[1, :CELLS].cpu().double(), operands(typical(), x.dtype))
      if x.is_floating_point() else np.where(np.arange(CELLS) % 3 == 0, x[1, :CELLS].cpu(), typical().to(x.dtype))
  old:
    shape: [SIZE]
    values: 1
args:
  SIZE: math.prod(shape)
  CELLS: SIZE // sharing
expect:
  cells: cells_after(op, cells, x, mask, {{ dtype | default(float32) }} == uint64)
  old: >-
    np.where(taking_part(mask, SIZE), cells.cpu(), 1) if returns and sharing == 1 else 1
tolerance: {atol: 0}
