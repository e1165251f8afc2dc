specrun: 1
defaults:
  matrix:
    variant: [right, wrong]
  setup: |
    @triton.jit
    def load(x):
        return tl.load(x + tl.arange(0, 1024))

    @triton.jit
    def store(out, values):
        tl.store(out + tl.arange(0, 1024), values)
  tensors:
    x: {shape: [1024]}
    out: {shape: [1024]}
tests:
  - name: computed_in_half_precision
    description: "^out: \\d+ of 1024 elements are wrong, nearly everywhere"
    kernel: |
      @triton.jit
      def square(x, out):
          values = load(x){{ ".to(tl.float16)" if variant == "wrong" }}
          store(out, values * values + 1)
    expect: {out: x * x + 1}

  - name: double_computed_in_single
    description: "^out: \\d+ of 1024 elements are wrong"
    dtypes: [float64]
    kernel: |
      @triton.jit
      def triple(x, out):
          store(out, 3 * load(x){{ ".to(tl.float32)" if variant == "wrong" }})
    expect: {out: 3 * x}

  - name: small_error_throughout
    description: "^out: is a little wrong throughout; the RMS error is 0.00"
    dtypes: [float16]
    kernel: |
      @triton.jit
      def triple(x, out):
          store(out, load(x).to(tl.float32) * {{ 3 if variant == "right" else 3.012 }})
    expect: {out: 3 * x}

  - name: clamp_overflows
    description: "^out: \\d+ of 1024 elements are infinite"
    kernel: |
      @triton.jit
      def saturate(x, out):
          store(out, tl.minimum(load(x), {{ 65504.0 if variant == "right" else 65600.0 }}))
    tensors:
      x: {values: "uniform(0, 1e5)"}
      out: {dtype: float16}
    expect:
      out: x.clamp(max=65504)

  - name: infinity_under_a_ratio
    description: "^out: 1 of 1024 elements is finite where -inf is right, at \\[5\\]"
    kernel: |
      @triton.jit
      def mask(x, out):
          store(out, tl.where(tl.arange(0, 1024) == 5, {{ 'float("-inf")' if variant == "right" else -1e30 }}, load(x)))
    expect:
      out: x.index_fill(0, torch.tensor(5), -inf)
    tolerance: {rtol: 1e-3, max_mismatched_ratio: 0.1}

  - name: one_too_many_under_a_ratio
    description: "^out: 11 of 1024 elements are wrong, all in one block: \\[0:11\\]"
    kernel: |
      @triton.jit
      def spoil(x, out):
          store(out, load(x) + (tl.arange(0, 1024) < {{ 10 if variant == "right" else 11 }}))
    expect: {out: x}
    tolerance: {atol: 1e-3, max_mismatched_ratio: 0.01}

  - name: one_ulp_too_far
    description: "^out: 1024 of 1024 elements are wrong"
    kernel: |
      @triton.jit
      def nudge(x, out):
          store(out, (load(x).to(tl.int32, bitcast=True) + {{ 2 if variant == "right" else 3 }}).to(tl.float32, bitcast=True))
    tensors:
      x: {values: "uniform(1, 1.9)"}
    expect: {out: x}
    tolerance: {ulp: 2}

  - name: rms_error
    description: "^out: the RMS error is 0.02 of the reference's RMS, above rms=0.01"
    kernel: |
      @triton.jit
      def scale(x, out):
          store(out, load(x) * {{ 1.005 if variant == "right" else 1.02 }})
    expect: {out: x}
    tolerance: {rms: 0.01}

  - name: zero_of_the_wrong_sign
    description: "^out: 1024 of 1024 elements are zero of the wrong sign"
    kernel: |
      @triton.jit
      def copy(x, out):
          store(out, {{ "load(x)" if variant == "right" else "tl.abs(load(x))" }})
    tensors:
      x: {values: -0.0}
    expect: {out: x}
    tolerance: {exact: true}

  - name: integers_heed_atol_but_not_rtol
    description: "^out: 1024 of 1024 elements are wrong"
    dtypes: [int64, uint64]
    kernel: |
      @triton.jit
      def copy(x, out):
          store(out, load(x) ^ {{ 4 if variant == "right" else 8 }})
    expect: {out: x}
    tolerance: {rtol: 0.01, atol: 5}

  - name: tolerance_of_one_output
    description: "^other: 1024 of 1024 elements are wrong"
    kernel: |
      @triton.jit
      def both(x, out, other):
          store(out, load(x) + 0.01)
          store(other, load(x){{ " + 0.01" if variant == "wrong" }})
    tensors:
      other: {shape: [1024]}
    expect: {out: x, other: x}
    tolerance: {output: out, atol: 0.02}

  - name: reference_of_another_shape
    description: "^out: has shape \\[1024\\], but its reference has \\[1, 1024\\]"
    kernel: |
      @triton.jit
      def copy(x, out):
          store(out, load(x))
    expect:
      out: x if variant == "right" else x[None]

  - name: assertion
    description: "^assert: `out >= before.x` is false for \\d+ of 1024 elements, scattered"
    kernel: |
      @triton.jit
      def positive(x, out):
          store(out, {{ "tl.abs(load(x))" if variant == "right" else "load(x) * 2" }})
    tensors:
      out: {role: out}
    assert: out >= before.x

  - name: printed
    description: "^assert: `stdout.count\\(\"hello\"\\) >= 1` is false"
    kernel: |
      @triton.jit
      def greet():
          tl.device_print("{{ "hello" if variant == "right" else "goodbye" }}", tl.program_id(0))
    assert: stdout.count("hello") >= 1

  - name: reference_reads_another_output
    description: "^out: 1024 of 1024 elements are wrong"
    kernel: |
      @triton.jit
      def noisy(x, noise, out):
          drawn = tl.rand(3, tl.arange(0, 1024)) + 1
          store(noise, drawn)
          store(out, load(x) {{ "+" if variant == "right" else "-" }} drawn)
    tensors:
      noise: {shape: [1024], role: out}
    expect:
      out: x + after.noise
