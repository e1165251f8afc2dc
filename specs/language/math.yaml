specrun: 1
description: >-
  The functions of tl.math. Triton states no accuracy, so each bound is the one that CUDA states for the function or
  for the instruction that it becomes. `low` and `high` limit the arguments for which the bound is claimed.
defaults:
  template: unary
  ops:
    # A float32 exp is exp2 of a rounded product, whose error grows with the argument.
    exp: {low: -8, high: 8, ulp: "12 if dtype == float32 else 2"}
    exp2: {low: -120, high: 120, ulp: 2}
    log: {low: 0, high: 4, ulp: 1}
    log2: {low: 0, high: 4, ulp: 1}
    sin: {low: -10, high: 10, ulp: 2}
    cos: {low: -10, high: 10, ulp: 2}
    erf: {low: -4, high: 4, ulp: 2}
    # torch's square root on the host is not always correctly rounded.
    sqrt: {low: 0, high: 4, ulp: "2 if dtype == float32 else 0", ref: "root(x)"}
    sqrt_rn: {low: 0, high: 4, ulp: 0, ref: "root(x)"}
    rsqrt: {low: 0, high: 4, ulp: 2}
    floor: {low: -9, high: 9, ulp: 0}
    ceil: {low: -9, high: 9, ulp: 0}
    # That of exp, with a sum and a division.
    sigmoid: {low: -8, high: 8, ulp: "15 if dtype == float32 else 4"}
  setup: |
    @np.errstate(invalid="ignore")
    def root(x):
        return np.sqrt(x.cpu().numpy())
  dtypes: [float32, float64]
  shapes: [1024]
  exclude: op == "sqrt_rn" and dtype == float64
  tolerance:
    - {when: 'op in ("floor", "ceil", "sqrt_rn")', exact: true}
    # The interpreter calls NumPy, whose vector code promises 4 ULP.
    - {when: target == "interpreter", ulp: "max(4, {{ op.ulp }})"}
    # A float64 reference is itself off by up to 1 ULP.
    - {ulp: "({{ op.ulp }}) + (dtype == float64 and op != 'sqrt')"}
tests:
  - name: accuracy
    tensors:
      x: {values: "uniform(op.low, op.high)"}

  - name: every_magnitude
    description: But for subnormal arguments and results.
    tensors:
      x:
        values: >-
          {% set top = op.high if op in ("exp", "exp2", "sigmoid") else "highest" -%}
          (torch.exp2(uniform(math.log2(torch.finfo(dtype).tiny), math.log2({{ top }})))
          * (uniform(-1, 1).sign() if op.low else 1))

  - name: special_values
    matrix: {data: [normal_edges]}

  - name: subnormals
    matrix: {data: [edges]}
    xfail:
      - when: >-
          dtype == float32 and op in ("sin", "erf", "sqrt", "rsqrt", "floor", "ceil") and arch == "sm_90" and
          triton_version < (3, 7)
        reason: &flushed by default a subnormal argument counts as zero, so that even floor(-1e-40) is not -1
      - when: dtype == float32 and op in ("sin", "erf", "sqrt", "rsqrt", "floor", "ceil") and target == "cuda"
        reason: *flushed
        strict: false

  - name: subnormals_unflushed
    description: NVIDIA's option that keeps subnormals in library functions.
    dtypes: [float32]
    matrix: {data: [edges]}
    options: {enable_reflect_ftz: false}
    skip: {when: target == "hip", reason: the option is NVIDIA's}

  - name: signed_zeros
    exclude: ['op == "sqrt_rn" and dtype == float64', 'op in ("log", "log2", "rsqrt")']
    shapes: [2]
    tensors:
      x: {values: [0.0, -0.0]}
    tolerance: {exact: true}

  - name: whole_and_half
    ops: [floor, ceil]
    tensors:
      x: {values: (arange() - 512) / 4}
    tolerance: {exact: true}

  - name: large_exponents
    description: Up to where the result leaves the normal numbers.
    ops: [exp]
    tensors:
      x: {values: "uniform(-1, 1) * (87 if dtype == float32 else 708)"}
    tolerance: {ulp: 104 if dtype == float32 else 3}

  - name: other_spellings
    description: The method and the name in tl.math are the same function.
    kernel: |
      @triton.jit
      def spellings(x, out, BLOCK: tl.constexpr):
          index = tl.arange(0, BLOCK)
          x = tl.load(x + index)
          tl.store(out + index, tl.where(index % 2 == 0, x.{{ op }}(), tl.{{ "math." if op != "sigmoid" }}{{ op }}(x)))
    dtypes: [float32]
    tensors:
      x: {values: "uniform(op.low, op.high)"}

  - name: placed
    dtypes: [float32]
    matrix:
      - {placement: [pipelined, tile]}
      - {source_x: {range: "(index + 1) * 0.00390625"}}
      - {source_x: [constant], value_x: [2.5]}
    tensors:
      x: {values: "sourced(source_x, value_x, uniform(op.low, op.high))"}

  - name: other_dtypes
    dtypes: [float16, bfloat16, int32]
    exclude: op == "sigmoid"
    raises: {type: CompilationError, match: Expected dtype}
