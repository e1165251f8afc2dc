specrun: 1
tests:
  - name: two_pinned_configs
    setup: |
      def tuned(kernel):
          return triton.autotune([triton.Config({"BLOCK": 16}), triton.Config({"BLOCK": 64})], [])(kernel)

      @tuned
      @triton.jit
      def first(x, out, BLOCK: tl.constexpr):
          i = tl.arange(0, BLOCK)
          tl.store(out + i, 2 * tl.load(x + i))

      @tuned
      @triton.jit
      def second(x, out, BLOCK: tl.constexpr):
          i = tl.arange(0, BLOCK)
          tl.store(out + i, tl.load(x + i) + 1)

      def both(x):
          middle, out = torch.empty_like(x), torch.empty_like(x)
          first[(1,)](x, middle)
          second[(1,)](middle, out)
          return out
    tensors: {x: {shape: [64]}}
    call: both(x)
    expect: {result: 2 * x + 1}
    config: config 2 of first (BLOCK=64 num_warps=4 num_stages=3) and config 2 of second (BLOCK=64 num_warps=4 num_stages=3)

  - name: varied
    dtypes: [float16]
    matrix: {n: [20], variant: [right, wrong]}
    vary: {n: [1, 40]}
    kernel: |
      @triton.jit
      def double(x, out, n):
          i = tl.program_id(0) * 16 + tl.arange(0, 16)
          tl.store(out + i, 2 * tl.load(x + i, mask=i < n), mask=i < {{ "n" if variant == "right" else "n - 1" }})
    tensors: {x: {shape: [n]}, out: {shape: [n]}}
    grid: ["triton.cdiv(n, 16)"]
    expect: {out: 2 * x}
    waive: {check: [float32-twin, large-values], reason: its inputs are small}
