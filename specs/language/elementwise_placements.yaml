specrun: 1
description: The same operations in loops, branches and tiles, on scalars, and with other numbers of warps.
defaults:
  matrix:
    placement, shape, num_warps:
      loop: [loop, 1000, 4]
      pipelined: [pipelined, 1024, 2]
      unrolled: [unrolled, 512, 1]
      carried: [carried, 1024, 2]
      branch: [branch, 1024, 2]
      tile: [tile, 1024, 8]
      scalar: [scalar, 6, 4]
      one_warp: [straight, 256, 1]
      sixteen_warps: [straight, 128, 16]
tests:
  - name: binary
    template: binary
    matrix:
      op, dtype:
        - ["+", int8]
        - ["+", bfloat16]
        - ["-", float16]
        - ["*", int16]
        - ["*", float32]
        - ["/", float32]
        - ["//", int32]
        - ["%", uint32]
        - ["^", bool]
        - ["<<", uint8]
        - [">>", int64]
        - ["<", int8]
        - ["!=", float16]
        - [minimum, int16]
        - [maximum, float64]
        - [umulhi, uint32]

  - name: unary
    template: unary
    matrix:
      op, dtype: [["-", int16], ["~", int8], [abs, float16], [floor, float32]]

  - name: ternary
    template: ternary
    matrix:
      op, dtype: [[fma, float16], [clamp, float32], [where, int8]]

  - name: cast
    template: cast
    matrix:
      dtype_x, dtype_out: [[float32, float16], [int8, bfloat16], [float16, int8], [int32, bool], [float32, float8_e5m2]]

  - name: range_and_literal
    template: binary
    ops: ["//", "%", "<", maximum]
    dtypes: [int32]
    matrix:
      source_x: {rising: index, negative: index - 64}
      source_y: [literal]
      value_y: [32]
    xfail:
      - when: >-
          op == "//" and source_x == "index - 64" and placement not in ("branch", "scalar") and num_warps < 16 and
          arch == "sm_90" and triton_version < (3, 7)
        reason: &negative the compiler takes a division of consecutive values to round down, even if they are negative
      - when: >-
          op == "//" and source_x == "index - 64" and placement not in ("branch", "scalar") and num_warps < 16
          and target != "interpreter"
        reason: *negative
        strict: false
