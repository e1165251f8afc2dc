specrun: 1
description: Bitwise and logical operators, and shifts by less than the width.
defaults:
  template: binary
  shapes: [512]
tests:
  - name: one_dtype
    ops: ["&", "|", "^", "<<", ">>"]
    dtypes: [bool, ints, uints]
    matrix: {data: [spread]}

  - name: shifted_edges
    ops: ["<<", ">>"]
    dtypes: [ints, uints]
    matrix: {data: [edges]}
    tensors:
      y: {values: arange() // 8 % (8 * x.dtype.itemsize)}

  - name: mixed_dtypes
    ops: ["&", "^", "<<", ">>"]
    dtypes: {x: [int8, int64, uint8, uint32], y: [bool, int16, int32, uint16, uint64]}

  - name: floats
    ops: ["&", "|", "^", "<<", ">>"]
    matrix:
      dtype_x, dtype_y: [[bfloat16, int32], [uint8, float32]]
    tensors:
      y: {values: 1}
    raises: {type: CompilationError, match: invalid operands}

  - name: logical
    ops:
      and: {code: x and y, like: "&"}
      or: {code: x or y, like: "|"}
      logical_and: {code: x.logical_and(y), like: "&"}
      logical_or: {code: x.logical_or(y), like: "|"}
      and_not: {code: x and not y, ref: x & ~y}
    dtypes: [bool]
