specrun: 1
description: >-
  Casts. Integers wrap around, a float becomes an integer by truncation, anything but zero is true, and a float is
  rounded once, to the nearest and from a tie to the even one, unless the rounding is rtz.
defaults:
  template: cast
  shapes: [512]
  raises:
    - when: target == "cuda" and sm < 89 and float8_e4m3fn in (dtype_x, dtype_out)
      match: not supported
tests:
  - name: special_values
    dtypes:
      x: [bool, ints, uints, floats, bfloat16]
      out: [bool, ints, uints, floats, bfloat16]
    matrix: {data: [edges]}
    exclude: dtype_x == dtype_out

  - name: integer_ties
    dtypes: {x: [int16, int32, int64, uint16, uint32, uint64], out: [floats, bfloat16]}
    matrix: {data: [ties]}
    exclude: dtype_x.bits < dtype_out.bits

  - name: truncation
    dtypes: {x: [floats, bfloat16], out: [ints, uints]}
    matrix: {data: [ties]}

  - name: narrowing
    matrix:
      dtype_x, dtype_out:
        - [float64, float32]
        - [float64, float16]
        - [float64, bfloat16]
        - [float32, float16]
        - [float32, bfloat16]
      rounding: [default, rtne, rtz]
      data: [ties, edges, spread]
    exclude: dtype_x == float64 and rounding == "rtz"

  - name: every_half
    matrix:
      dtype_x, dtype_out: [[float16, float32], [float16, bfloat16], [bfloat16, float32], [bfloat16, float16]]
      data: [all]
    shapes: [65536]

  - name: to_float8
    dtypes: {x: [float16, bfloat16, float32], out: [float8s]}
    matrix:
      - {data: [ties, edges, spread], rounding: [default]}
      - {data: [ties], rounding: [rtz]}
    xfail:
      - when: >-
          rounding == "rtz" and (dtype_x != float32 or dtype_out != float8_e5m2)
          and arch == "sm_90" and triton_version < (3, 7)
        reason: &rtz the compiler has no rtz conversion for this pair, and stops with an internal error
      - when: rounding == "rtz" and (dtype_x != float32 or dtype_out != float8_e5m2) and target != "interpreter"
        reason: *rtz
        strict: false

  - name: from_float8
    dtypes: {x: [float8s], out: [float16, bfloat16, float32]}
    matrix: {data: [all, spread]}
    xfail:
      - when: >-
          dtype_x == float8_e5m2 and dtype_out == bfloat16 and data == "all" and arch == "sm_90" and triton_version <
          (3, 7)
        reason: &finite the infinities and NaNs of float8_e5m2 become finite in bfloat16
      - when: dtype_x == float8_e5m2 and dtype_out == bfloat16 and data == "all" and target == "cuda"
        reason: *finite
        strict: false

  - name: float8_with_others
    matrix:
      dtype_x, dtype_out: [[float64, float8_e5m2], [float8_e5m2, float64], [float8_e5m2, float8_e4m3fn]]
    xfail:
      - when: arch == "sm_90" and triton_version < (3, 7)
        reason: &missing the compiler has no conversion for this pair, and stops with an internal error
      - when: target != "interpreter"
        reason: *missing
        strict: false

  - name: amd_float8
    matrix:
      - {dtype_x: [float16, bfloat16, float32], dtype_out: [float8_e4m3fnuz, float8_e5m2fnuz], data: [ties]}
      - {dtype_x: [float8_e4m3fnuz, float8_e5m2fnuz], dtype_out: [float16, bfloat16, float32], data: [all]}
    raises: {when: target != "hip", type: CompilationError, match: not supported}

  - name: rounding_without_narrowing
    matrix:
      dtype_x, dtype_out: [[float16, float32], [float32, int32], [int32, float16]]
      rounding: [rtz]
    raises: {type: CompilationError, match: only for truncating fp conversions}

  - name: bitcast
    matrix:
      - {dtype_x: &bytes [int8, uint8, float8_e5m2], dtype_out: *bytes, bitcast: [true], data: [all]}
      - {dtype_x: &halves [int16, uint16, float16, bfloat16], dtype_out: *halves, bitcast: [true], data: [spread]}
      - {dtype_x: &words [int32, uint32, float32], dtype_out: *words, bitcast: [true], data: [edges]}
      - {dtype_x: &doubles [int64, uint64, float64], dtype_out: *doubles, bitcast: [true], data: [edges]}
    exclude: dtype_x == dtype_out

  - name: bitcast_to_another_width
    matrix:
      dtype_x, dtype_out: [[float32, int16], [int8, float16]]
      bitcast: [true]
    raises: {type: CompilationError, match: Cannot bitcast}

  - name: there_and_back
    description: A cast that loses something must not be cancelled by the cast back.
    template: unary
    ops: {twice: {code: "x.to(VIA).to(x.dtype)", ref: x.to(via)}}
    setup: VIA = tl.constexpr({{ via | tl }})
    matrix:
      dtype, via:
        - [float32, float16]
        - [float32, bfloat16]
        - [float64, float32]
        - [float32, int32]
        - [float16, bool]
        - [int32, int8]
        - [int32, uint8]
        - [int64, uint32]
        - [int32, bool]
        - [int32, float16]
    tensors:
      x: {values: "uniform(-3000, 3000)"}
    raises: null

  - name: stored
    description: A store casts its value to the dtype of the pointer.
    kernel: |
      @triton.jit
      def store(x, out, BLOCK: tl.constexpr):
          index = tl.arange(0, BLOCK)
          tl.store(out + index, tl.load(x + index))
    dtypes: {x: [bool, int32, uint8, float32], out: [bool, int8, uint64, float16, bfloat16]}
    matrix: {data: [edges]}
    xfail:
      - when: >-
          dtype_out == bool and dtype_x.bits > 8 and (target == "interpreter" and triton_version < (3, 9) or arch ==
          "sm_90" and triton_version < (3, 7))
        reason: &low_byte a store to bool keeps the low byte of the value, so 256 and 0.5 become false
      - when: dtype_out == bool and dtype_x.bits > 8 and triton_version < (3, 9)
        reason: *low_byte
        strict: false

  - name: of_constants
    description: The compiler does these casts itself.
    matrix:
      dtype_x, value_x: [[int8, -77], [int64, -77], [uint8, 201], [uint64, 201], [float32, 2.71875]]
      dtype_out: [bool, int16, uint32, float16, bfloat16, float64]
      source_x: [constant]

  - name: of_ranges
    dtypes: {x: [int8, uint8, int32], out: [bool, uint16, int64, float16, float32]}
    matrix:
      source_x: {negative: index - 64}
