specrun: 1
description: Comparisons. With NaN only `!=` holds, and the two zeros are equal.
defaults:
  template: binary
  ops: ["==", "!=", "<", "<=", ">", ">="]
  shapes: [512]
  assert: out.any() and not out.all()
tests:
  - name: one_dtype
    dtypes: [bool, ints, uints, floats, bfloat16]
    matrix: {data: [edges]}

  - name: mixed_dtypes
    ops: ["==", "<", ">="]
    matrix:
      - {dtype_x: [bool, uint8, uint32, uint64], dtype_y: [int8, int32, int64, uint16, float32], data: [edges]}
      - {dtype_x: [bfloat16], dtype_y: [floats], data: [edges]}

  - name: with_itself
    description: The usual test for NaN must not be folded away.
    ops: ["==", "!=", "<=", ">="]
    dtypes: [floats, bfloat16]
    matrix: {data: [edges], source_y: [x]}

  - name: negated
    description: With NaN, the opposite of one comparison is not another.
    ops:
      not_less: {code: ~(x < y), ref: ~(x < y)}
      not_greater_or_equal: {code: ~(x >= y), ref: ~(x >= y)}
      less_or_greater: {code: (x < y) | (x > y), ref: (x < y) | (x > y)}
    dtypes: [floats, bfloat16]
    matrix: {data: [edges]}
    tensors:
      out: {dtype: bool}
