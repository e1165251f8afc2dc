specrun: 1
description: >-
  One operand is a single value: a literal, a constant block, a kernel argument or a loaded scalar. The compiler turns
  a known divisor into shifts and products, and drops what it takes for an identity.
defaults:
  template: binary
  shapes: [512]
tests:
  - name: integer_on_the_right
    ops: &integer_ops
      ["+", "-", "*", "/", "//", "%", "&", "|", "^", "<<", ">>", "==", "<", ">=", minimum, maximum, cdiv]
    matrix:
      - {dtype: [int8, uint16, int32, uint64], source_y: [literal], value_y: [7]}
      - {dtype: [int16, uint32], source_y: [argument], value_y: [7]}
      - {dtype: [int64], source_y: [scalar]}

  - name: integer_on_the_left
    ops: *integer_ops
    matrix:
      - {dtype: [uint8, int64], source_x: [literal], value_x: [100]}
      - {dtype: [int32], source_x: [literal], value_x: [-100]}
    exclude: op == "cdiv"

  - name: known_divisor
    ops: ["//", "%"]
    matrix:
      - {dtype: [ints], data: [spread], source_y: [literal], value_y: [1, 2, 3, 32, 127, -2, -7]}
      - {dtype: [uints], data: [spread], source_y: [literal], value_y: [3, 32, 255]}
      - {dtype: [int32], data: [spread], source_y: [argument], value_y: [1, 16, -16]}
      - {dtype: [int32], data: [edges], source_y: [literal], value_y: [2147483647, -2147483648]}
      - {dtype: [uint32, int64], data: [edges], source_y: [literal], value_y: [2147483648, 4294967295]}

  - name: integer_identities
    ops: ["+", "-", "*", "&", "|", "^", "<", ">=", minimum]
    matrix:
      - {dtype: [int32], data: [edges], source_y: [literal], value_y: [0, -1]}
      - {dtype: [uint8], data: [edges], source_y: [literal], value_y: [0, 255]}
      - {dtype: [bool], source_y: [literal], value_y: [true]}
      - {dtype: [int16], data: [edges], source_y: [x]}

  - name: float_on_the_right
    ops: &float_ops ["+", "-", "*", "/", "==", "!=", "<", ">=", minimum, maximum]
    matrix:
      - {dtype: [floats, bfloat16], source_y: [literal], value_y: [-0.75]}
      - {dtype: [float16, float32], source_y: [argument], value_y: [0.75]}
      - {dtype: [bfloat16, float64], source_y: [scalar]}

  - name: float_on_the_left
    ops: *float_ops
    dtypes: [float16, float32]
    matrix: {source_x: [literal], value_x: [0.75]}

  - name: inexact_literal
    description: A literal is rounded once, to the dtype of the block.
    ops: ["+", "*", "==", maximum]
    dtypes: [floats, bfloat16]
    matrix: {source_y: [literal], value_y: [0.1]}
    xfail:
      - when: >-
          (op == "==" and dtype != float32 or op == "maximum" and dtype == float64) and (target == "interpreter" and
          triton_version < (3, 9) or arch == "sm_90" and triton_version < (3, 7))
        reason: &literal comparisons, minimum and maximum round a literal to float32, whatever the block's dtype
      - when: (op == "==" and dtype != float32 or op == "maximum" and dtype == float64) and triton_version < (3, 9)
        reason: *literal
        strict: false

  - name: tiny_and_huge_literals
    ops: ["*"]
    matrix:
      dtype, value_y:
        - [float16, 1e-7]
        - [bfloat16, 1e-7]
        - [bfloat16, 1e30]
        - [float32, 1e-40]
        - [float64, 1e-300]
        - [float64, 1e300]
      source_y: [literal, constant]
    xfail:
      - when: dtype == bfloat16 and value_y < 1 and arch == "sm_90" and triton_version < (3, 7)
        reason: &decimals a bfloat16 constant keeps only six decimal places, so 1e-7 becomes zero
      - when: dtype == bfloat16 and value_y < 1 and target != "interpreter"
        reason: *decimals
        strict: false

  - name: float_identities
    description: None of these is an identity for NaN, infinity or a signed zero.
    ops: ["+", "-", "*", "/", minimum]
    dtypes: [float16, float32]
    matrix:
      - {data: [edges], source_y: [literal], value_y: [0.0, 1.0, -1.0, inf]}
      - {data: [edges], source_x: [literal], value_x: {zero_first: 0.0}}
      - {data: [edges], source_y: [x]}
    exclude:  # no finite result
      - op == "/" and source_y == "literal" and value_y == 0
      - op in ("+", "-", "*") and value_y > 1e308

  - name: negative_zero_literal
    ops: ["+", "-", "*"]
    dtypes: [float16, float32]
    matrix: {data: [edges], source_y: [literal, constant], value_y: [-0.0]}
    xfail:
      - when: target == "interpreter" and triton_version < (3, 9) or arch == "sm_90" and triton_version < (3, 7)
        reason: &zero the constant -0.0 becomes 0.0
      - when: triton_version < (3, 9)
        reason: *zero
        strict: false

  - name: nan_literal
    ops: ["==", "!=", "<", minimum, maximum]
    dtypes: [float16, float32]
    matrix: {source_y: [literal], value_y: [nan]}

  - name: promoted_by_a_literal
    description: A literal of a higher kind takes the first dtype that holds it, here dtype_y, and the block follows.
    ops: ["+", "*", ">"]
    matrix:
      dtype_x, value_y, dtype_y:
        - [int16, 4.5, float32]
        - [uint64, 0.5, float32]
        - [int8, 1e100, float64]
        - [bool, 5, int32]
        - [bool, 2147483648, uint32]
        - [bool, -2147483649, int64]
        - [bool, 0.5, float32]
      source_y: [literal]
    tensors:
      x: {values: typical()}

  - name: literal_out_of_range
    ops: ["+", "&"]
    matrix:
      dtype, value_y: [[int8, 128], [uint8, -1], [int32, 2147483648]]
      source_y: [literal]
    raises: {type: CompilationError, match: out of range|negative scalar}

  - name: both_constant
    description: The compiler folds these, and must get what the device would.
    matrix:
      - op: *integer_ops
        dtype, value_x, value_y: [[int8, -128, 3], [uint32, 4000000000, 7]]
        source_x, source_y: {constants: [constant, constant]}
      - op: ["+", "*", "/", "%", "<", maximum]
        dtype, value_x, value_y: [[float16, -7.3, 0.3], [float32, -7.3, 0.3]]
        source_x, source_y: {constants: [constant, constant]}
    exclude: op == "cdiv" and value_x < 0

  - name: two_literals
    description: Between literals, `//` and `%` round down as in Python.
    template: null
    shapes: null
    ops: ["//", "%", "/", ">>", "**"]
    kernel: |
      @triton.jit
      def fold(out, A: tl.constexpr, B: tl.constexpr):
          tl.store(out, A {{ op }} B)
    args: {A: -7, B: 2}
    tensors:
      out: {shape: []}
    expect:
      out: A {{ op }} B
    tolerance: {exact: true}
