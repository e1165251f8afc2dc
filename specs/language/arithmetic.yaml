specrun: 1
description: >-
  Arithmetic on two blocks. Integers wrap around, `//` and `%` truncate as in C, and floats round as IEEE 754 says, but
  for a float32 `/`, which is within 2 ULP.
defaults:
  template: binary
  shapes: [512]
tests:
  - name: integers
    ops: ["+", "-", "*", "/", "//", "%"]
    dtypes: [bool, ints, uints]
    matrix: {data: [edges, spread]}

  - name: floats
    ops: ["+", "-", "*", "/"]
    dtypes: [floats, bfloat16]
    matrix: {data: [typical, edges, spread]}

  - name: float_remainder
    ops: ["%"]
    dtypes: [floats, bfloat16]
    matrix: {data: [typical, edges, spread]}
    xfail:
      - when: data != "typical" and arch == "sm_90" and triton_version < (3, 7)
        reason: &remainder a float remainder is x - trunc(x / y) * y, which is wrong for huge quotients
      - when: data != "typical" and target == "cuda"
        reason: *remainder
        strict: false

  - name: remainder_just_below_a_multiple
    ops: ["%"]
    dtypes: [float32]
    tensors:
      y: {values: arange() // 16 + 3}
      x: {values: "(y * (arange() % 16 + 1)).nextafter(0 * y)"}

  - name: float_floor_division
    ops: ["//"]
    dtypes: [floats, bfloat16]
    raises: {type: CompilationError, match: unexpected type}

  - name: mixed_dtypes
    ops: ["-", "*", "/", "//", "%"]
    matrix:
      - {dtype_x: [bool, uint8, uint32], dtype_y: [int8, int32, int64, uint16, uint64, float16, float32]}
      - {dtype_x: [int8, int64, uint64, float64], dtype_y: [uint8, uint32]}
      - {dtype_x: [bfloat16], dtype_y: [floats]}
      - {dtype_x: [float16], dtype_y: [bfloat16]}
    exclude:
      - op == "//" and (dtype_x.is_floating_point or dtype_y.is_floating_point)
      - op == "%" and dtype_y.is_floating_point and dtype_x in uints
    raises:
      when: >-
        op in ("/", "//", "%")
        and (dtype_x in ints and dtype_y in uints or not dtype_x.is_signed and dtype_y in ints)
      type: CompilationError
      match: different signedness

  - name: two_float8s
    description: They meet in float16.
    ops: ["+", "*", "<"]
    dtypes: {x: [float8_e4m3fn], y: [float8_e5m2]}
    raises: {when: target == "cuda" and sm < 89, match: not supported}

  - name: integer_with_bfloat16
    description: The documented rule is that the operand of the lower kind takes the other's dtype.
    ops: ["+"]
    dtypes: {x: [bool, int32], y: [bfloat16]}
    tensors:
      out: {dtype: bfloat16}
    expect:
      out: x.bfloat16().double() + y.double()
    xfail:
      - when: target == "interpreter" and triton_version < (3, 10) or arch == "sm_90" and triton_version < (3, 7)
        reason: &promotion an integer with a bfloat16 gives float32, where the documentation says bfloat16
      - reason: *promotion
        strict: false

  - name: functions
    ops:
      add: add
      sub: sub
      mul: mul
      wrapping_add: {code: "tl.add(x, y, sanitize_overflow=False)", like: add}
      wrapping_sub: {code: "tl.sub(x, y, sanitize_overflow=False)", like: sub}
      wrapping_mul: {code: "tl.mul(x, y, sanitize_overflow=False)", like: mul}
    dtypes: [int8, int32, uint64, float32]
    matrix: {data: [edges]}

  - name: unchecked_overflow
    description: A debug build does not stop at an overflow that it was told to let through.
    ops:
      add: {code: "tl.add(x, y, sanitize_overflow=False)", like: add}
      sub: {code: "tl.sub(x, y, sanitize_overflow=False)", like: sub}
      mul: {code: "tl.mul(x, y, sanitize_overflow=False)", like: mul}
    dtypes: [int32]
    matrix: {data: [edges]}
    options: {debug: true}

  - name: in_place
    kernel: |
      @triton.jit
      def in_place(x, y, out, BLOCK: tl.constexpr):
          index = tl.arange(0, BLOCK)
          result = tl.load(x + index)
          result {{ op }}= tl.load(y + index)
          tl.store(out + index, result)
    ops: ["+", "-", "*", "//", "%", "&", "|", "^", "<<", ">>"]
    dtypes: [int32]

  - name: broadcast
    kernel: |
      @triton.jit
      def broadcast(x, y, out):
          rows, columns = tl.arange(0, 16)[:, None], tl.arange(0, 64)
          tl.store(out + rows * 64 + columns, tl.load(x + rows) {{ op }} tl.load(y + columns))
    ops: ["+", "-", "*", "/", "<", "=="]
    dtypes: [int8, int64, float16, float32]
    shapes: [[16, 64]]
    tensors:
      x: {shape: [16, 1]}
      y: {shape: [64]}

  - name: high_half
    description: Signed operands count by their bits.
    ops: [umulhi]
    dtypes: [int16, int32, int64, uint32, uint64, float32]
    matrix: {data: [edges, spread]}
    raises: {when: dtype == int16 or dtype == float32, type: CompilationError, match: Expected dtype}

  - name: ceiling_division
    ops: {cdiv: cdiv, method: {code: x.cdiv(y), like: cdiv}}
    dtypes: [ints, uints]
    matrix: {data: [spread]}

  - name: ceiling_division_of_negatives
    ops: [cdiv]
    dtypes: [int32]
    tensors:
      x: {values: arange() - 256}
      y: {values: 4}
    xfail:
      - when: target == "interpreter" and triton_version < (3, 10) or arch == "sm_90" and triton_version < (3, 7)
        reason: &cdiv cdiv adds the divisor less one and truncates, which is one too high for most negatives
      - reason: *cdiv
        strict: false

  - name: division
    description: fdiv is within 2 ULP for float32; div_rn is correctly rounded.
    matrix:
      - {op: [fdiv], dtype: [float32, float64], data: [typical, edges, spread]}
      - {op: [div_rn], dtype: [float32], data: [typical, edges, spread]}
      - {op: [div_rn], dtype: [float16, float64, int32]}
    raises: {when: op == "div_rn" and dtype != float32, type: CompilationError, match: Expected dtype}

  - name: ieee_division
    ops: {fdiv: {code: "tl.fdiv(x, y, ieee_rounding=True)", like: fdiv}}
    dtypes: [float32, float64]
    tolerance: {exact: true}
    xfail:
      - when: dtype == float32 and arch == "sm_90" and triton_version < (3, 7)
        reason: &ignored fdiv ignores ieee_rounding
      - when: dtype == float32 and target == "cuda" and triton_version < (3, 8)
        reason: *ignored
        strict: false
      - when: dtype == float64 and target == "cuda" and triton_version >= (3, 8)
        reason: the compiler uses the float32 instruction, and stops with an internal error
        strict: false

  - name: approximate_division
    ops: {fdiv: {code: "tl.fdiv(x, y, approx=True)", like: fdiv}}
    dtypes: [float32]
    tolerance: {ulp: 3}  # documented as 2 on NVIDIA and 2.5 on AMD, from the unrounded quotient
    raises: {when: "triton_version < (3, 9)", type: CompilationError, match: approx}

  - name: fused_multiply_add
    template: ternary
    ops: [fma]
    dtypes: [floats, bfloat16]
    matrix:
      - {data: [typical, spread], shape: [512]}
      - {data: [edges], shape: [4096]}
    shapes: null

  - name: product_rounding_error
    description: Only a fused operation can give what the rounded product lost.
    template: ternary
    ops: [fma]
    dtypes: [floats, bfloat16]
    tensors:
      z: {values: -(x * y)}

  - name: mixed_multiply_add
    template: ternary
    ops: [fma]
    matrix:
      dtype_x, dtype_y, dtype_z: [[float16, float16, float32], [bfloat16, float32, float16], [float32, float64, int8]]

  - name: unfused_multiply_add
    description: With fusion off, the product is rounded before the sum.
    template: ternary
    ops: {multiply_add: {code: x * y + z, ref: "(x * y).to(dtype).double() + z"}}
    dtypes: [floats, bfloat16]
    options: {enable_fp_fusion: false}
