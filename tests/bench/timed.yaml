specrun: 1
defaults:
  setup: |
    from simulated_gpu import gpu

    def taking(microseconds, value):
        gpu.launch(microseconds)
        return value

    class Doubling(torch.autograd.Function):
        @staticmethod
        def forward(context, x, forward, backward):
            context.takes = backward
            return taking(forward, 2 * x)

        @staticmethod
        def backward(context, cotangent):
            gpu.launch(context.takes, host=900)
            return 2 * cotangent, None, None
  kernel: |
    @triton.jit
    def double(x, out):
        i = tl.arange(0, 4)
        tl.store(out + i, 2 * tl.load(x + i))
  tensors:
    x: {shape: [4]}
    out: {shape: [4]}
  grid: "lambda meta: taking(10, [1])"
  expect:
    out: taking(30, 2 * x)
tests:
  - name: sizes
    dtypes: [float16]
    matrix: {N: [1]}
    bench: {N: [1000, 4000]}
    grid: "lambda meta: taking(N / 100, [1])"
    expect:
      out: taking(100 if x.dtype == torch.float16 else 999, 2 * x)
    bytes: N * x.nbytes
    flops: N * 50_000

  - name: both_passes
    tensors: {x: {grad: true}, out: null}
    call: Doubling.apply(x, 20, 50)
    expect: {out: null, result: 2 * x}
    waive: &no_kernel {check: vacuous, reason: only the simulated device works}
    baseline: Doubling.apply(x, 40, 25)
    bytes: {forward: 1000, backward: 5000}

  - name: wrong
    expect: {out: 3 * x}

  - name: left_out
    bench: false

  - name: tuned
    kernel: |
      times = iter([[2.0] * 3, [1.0] * 3])

      @triton.autotune([triton.Config({"T": 70}), triton.Config({"T": 15})], [], do_bench=lambda *_, **__: next(times))
      @triton.jit
      def double(x, out, T: tl.constexpr):
          i = tl.arange(0, 4)
          tl.store(out + i, 2 * tl.load(x + i))
    grid: "lambda meta: taking(meta['T'], [1])"

  - name: counts_in_place
    description: Each run must find the tensor, its layout and the arg as the first one did.
    setup: |
      def count(x, calls):
          assert x.tolist() == [5] * 4 and x.stride() == (2,) and calls.item() == 0
          x += 1
          calls += 1
          return taking(10, calls)
    tensors: {x: {values: 5, layout: strided}, out: null}
    args: {calls: torch.zeros(1)}
    call: count(x, calls)
    expect: {out: null, x: 6}
    waive: *no_kernel

  - name: waits
    call: (double[(1,)](x, out), taking(10, 0), gpu.synchronize())
    expect: {out: "after.out * 0 + 2 * x"}

  - name: reference_for_wide_dtypes
    expect: {out: "torch.dot(x, torch.zeros(4, dtype=torch.float64)) + 2 * x"}

  - name: broken_baseline
    baseline: x.no_such_method()

  - name: broken_bytes
    bytes: x

  - name: raises
    call: 1 / 0
    raises: {type: ZeroDivisionError}

  - name: fails_when_repeated
    setup: calls = iter(range(10))
    call: (double[(1,)](x, out), 1 / (4 - next(calls)))
