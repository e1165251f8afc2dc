specrun: 1
tests:
  - name: largest_magnitude
    kernel: |
      @triton.autotune([triton.Config({"BLOCK": 256}), triton.Config({"BLOCK": 512}, num_warps=8)], key=["count"])
      @triton.jit
      def largest_magnitude(x, out, count, BLOCK: tl.constexpr):
          i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
          values = tl.load(x + i, mask=i < count, other=0).to(tl.float32)
          tl.atomic_max(out, tl.max(tl.abs(values)))
    tensors:
      x: {shape: [1024, 1024], dtype: bfloat16}
      out: {shape: [], dtype: float32, values: 0}
    args:
      count: x.numel()
    grid: "lambda meta: (triton.cdiv(count, meta['BLOCK']),)"
    expect:
      out: x.abs().max()
    tolerance: {exact: true}
