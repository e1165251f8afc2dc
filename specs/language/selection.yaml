specrun: 1
description: >-
  minimum, maximum, clamp and where. NaN loses unless it is to be propagated; of two zeros, and of
  a clamp's bounds against NaN, either may win.
defaults:
  shapes: [512]
tests:
  - name: extremes
    template: binary
    ops: [minimum, maximum]
    dtypes: [bool, ints, uints, floats, bfloat16]
    matrix: {data: [edges, spread]}

  - name: extremes_with_nan
    template: binary
    ops:
      minimum: {code: "tl.minimum(x, y, tl.PropagateNan.ALL)", ref: "torch.minimum(x, y)"}
      maximum: {code: "tl.maximum(x, y, propagate_nan=tl.PropagateNan.ALL)", ref: "torch.maximum(x, y)"}
    dtypes: [floats, bfloat16]
    matrix:
      - {data: [edges]}
      - {data: [edges], source_y: [constant], value_y: [0]}

  - name: mixed_extremes
    template: binary
    ops: [minimum, maximum]
    dtypes: {x: [int8, uint32, float16], y: [uint8, int64, float32]}

  - name: clamp
    template: ternary
    ops: &clamps
      clamp: clamp
      with_nan: {code: "tl.clamp(x, y, z, tl.PropagateNan.ALL)", ref: "x.clamp(y, z)", like: clamp}
    dtypes: [floats, bfloat16]
    shapes: [4096]
    matrix: {data: [typical, edges]}

  - name: clamp_between_constants
    description: Some bounds have an instruction of their own.
    template: ternary
    ops: *clamps
    dtypes: [floats, bfloat16]
    matrix:
      data: [edges]
      source_y, source_z: {literals: [literal, literal]}
      value_y, value_z: {symmetric: [-0.5, 0.5], unit: [0.0, 1.0], open: [-inf, 0.5]}
    xfail:
      - when: dtype == float64 and value_y == -0.5 and arch == "sm_90" and triton_version < (3, 7)
        reason: &symmetric a clamp of float64 between -c and c stops the compiler with an internal error
      - when: dtype == float64 and value_y == -0.5 and target == "cuda" and sm >= 90
        reason: *symmetric
        strict: false

  - name: symmetric_clamp
    template: ternary
    ops:
      clamp: {code: "tl.clamp(x, -z, z)", ref: "x.where(x == x, after.out).fmax(-z).fmin(z)", like: clamp}
      with_nan: {code: "tl.clamp(x, -z, z, tl.PropagateNan.ALL)", ref: "x.clamp(-z, z)", like: clamp}
    dtypes: [floats, bfloat16]
    matrix: {data: [typical, edges]}
    tensors:
      z: {values: y.abs()}
    xfail:
      - when: dtype == float64 and arch == "sm_90" and triton_version < (3, 7)
        reason: *symmetric
      - when: dtype == float64 and target == "cuda" and sm >= 90
        reason: *symmetric
        strict: false

  - name: integer_clamp
    template: ternary
    ops: [clamp]
    dtypes: [int8, int32, uint8, uint64]
    raises: {when: "triton_version < (3, 9)", type: CompilationError, match: Only floating point clamp}

  - name: where
    template: ternary
    ops: [where]
    dtypes: [bool, ints, uints, floats, bfloat16, float8_e5m2]
    matrix:
      - {data: [edges]}
      - {source_z: {scalar: scalar, runs: index // 8 % 2, head: index < 100}}

  - name: mixed_where
    template: ternary
    ops: [where]
    dtypes: {x: [bool, int8, uint32, float16], y: [int32, uint8, float32]}

  - name: where_with_constants
    description: A choice between 0 and 1, or a value and 0, tempts a compiler into arithmetic.
    template: ternary
    ops: [where]
    dtypes: [int8, uint32, float16, float32]
    matrix:
      - {data: [edges], source_y: [literal], value_y: [0]}
      - {data: [edges], source_x: [literal], value_x: [1]}
      - {source_x: [constant], source_y: [constant], "value_x, value_y": [[1, 0], [0, 1]]}

  - name: chosen_by_comparison
    description: These look like minimum, maximum and abs, but differ from them at NaN and at zero.
    template: binary
    ops:
      less: {code: "tl.where(x < y, x, y)", ref: "torch.where(x < y, x, y)"}
      greater_or_equal: {code: "tl.where(x >= y, x, y)", ref: "torch.where(x >= y, x, y)"}
      equal: {code: "tl.where(x == y, x, y)", ref: "torch.where(x == y, x, y)"}
      positive: {code: "tl.where(x > 0, x, 0)", ref: "torch.where(x > 0, x, 0)"}
      not_negative: {code: "tl.where(x < 0, 0, x)", ref: "torch.where(x < 0, 0, x)"}
      flipped: {code: "tl.where(x < 0, x * -1, x)", ref: "torch.where(x < 0, -x, x)"}
    dtypes: [int16, floats, bfloat16]
    matrix: {data: [edges]}
    tolerance: {exact: true}

  - name: chosen_pointers
    kernel: |
      @triton.jit
      def choose(x, y, z, out, BLOCK: tl.constexpr):
          index = tl.arange(0, BLOCK)
          first = {{ "tl.load(z + index)" if source_z == "loaded" else source_z }}
          tl.store(out + index, tl.load(tl.where(first, x + index, y + index)))
    template: ternary
    ops: [where]
    dtypes: [int8, float32]
    matrix:
      source_z: {loaded: loaded, head: index < 101, runs: index // 2 % 2 == 0}
    xfail:
      when: target == "hip" and triton_version < (3, 8)
      reason: AMD's pass over pointers stops with an internal error at a choice between two bases
      strict: false
