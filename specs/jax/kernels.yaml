specrun: 1
description: Triton kernels, launched as custom calls inside jax.jit.
tests:
  - name: largest_magnitude
    description: Autotuned, with an output that must start from its value.
    backend: jax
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

  - name: elementwise
    backend: jax
    template: binary
    ops: ["+", "*", "<"]
    dtypes: [int8, int64, float16, float32]

  - name: row_sum
    description: One entry through both torch and JAX.
    dtypes: [float16, float32]
    layouts: [contiguous, padded]
    matrix:
      M, N: [[37, 129]]
      backend: [triton, jax]
    kernel: |
      @triton.jit
      def row_sum(x, out, stride, N, BLOCK: tl.constexpr):
          row, columns = tl.program_id(0), tl.arange(0, BLOCK)
          values = tl.load(x + row * stride + columns, mask=columns < N, other=0).to(tl.float32)
          tl.store(out + row, tl.load(out + row) + tl.sum(values))
    tensors:
      x: {shape: [M, N]}
      out: {shape: [M], values: arange()}
    args:
      stride: x.stride(0)
      BLOCK: triton.next_power_of_2(N)
    grid: [M]
    expect:
      out: out + x.sum(dim=1)
