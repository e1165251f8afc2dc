specrun: 1
description: Unary operators and abs. The lowest integer is its own negation.
defaults:
  template: unary
  shapes: [512]
tests:
  - name: integers
    ops: ["-", "~", abs]
    dtypes: [bool, ints, uints]
    matrix: {data: [edges, spread]}

  - name: floats
    ops: ["-", abs]
    dtypes: [floats, bfloat16]
    matrix: {data: [edges, spread]}
    xfail:
      - when: >-
          op == "-" and data == "edges" and (target == "interpreter" and triton_version < (3, 8) or arch == "sm_90"
          and triton_version < (3, 7))
        reason: &zero negation is computed as 0 - x, so that of 0.0 is 0.0
      - when: op == "-" and data == "edges" and triton_version < (3, 8)
        reason: *zero
        strict: false

  - name: float8_magnitude
    ops: [abs]
    dtypes: [float8s]
    matrix: {data: [edges, spread]}
    raises: {when: target == "cuda" and sm < 89 and dtype == float8_e4m3fn, match: not supported}

  - name: inverted_floats
    ops: ["~"]
    dtypes: [floats, bfloat16]
    raises: {type: CompilationError, match: wrong type argument}

  - name: other_spellings
    matrix:
      - {op: {not: {code: not x, ref: ~x}}, dtype: [bool]}
      - op: {method: {code: x.abs(), ref: x.abs()}, math: {code: tl.math.abs(x), ref: x.abs()}}
        dtype: [int32, float32]
      - {op: {expect_zero: {code: "tl.expect_zero(x, x == 0)", ref: x}}, dtype: [float32]}
      - {op: {to_tensor: {code: x * tl.to_tensor(2), ref: 2 * x}}, dtype: [int32]}
    raises:
      - {when: 'op == "expect_zero" and triton_version < (3, 8)', type: CompilationError, match: expect_zero}
      - {when: 'op == "to_tensor" and triton_version < (3, 7)', type: CompilationError, match: to_tensor}
