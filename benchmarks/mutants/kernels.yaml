specrun: 1
description: Four right kernels, each at the few sizes that a careful author would write by hand.
tests:
  - name: softmax
    kernel: |
      @triton.jit
      def softmax(x, out, x_stride, out_stride, N, BLOCK: tl.constexpr):
          row = tl.program_id(0)
          cols = tl.arange(0, BLOCK)
          mask = cols < N
          v = tl.load(x + row * x_stride + cols, mask=mask, other=-float("inf")).to(tl.float32)
          e = tl.exp(v - tl.max(v, axis=0))
          tl.store(out + row * out_stride + cols, e / tl.sum(e, axis=0), mask=mask)
    matrix: {M: 3, N: [5, 32, 75]}
    tensors: {x: {shape: [M, N]}, out: {shape: [M, N]}}
    args: {x_stride: x.stride(0), out_stride: out.stride(0), BLOCK: triton.next_power_of_2(N)}
    grid: [M]
    expect: {out: x.softmax(1)}

  - name: matmul
    kernel: |
      @triton.jit
      def relu(x):
          return tl.where(x < 0, 0.0, x)

      @triton.jit
      def matmul(a, b, c, M, N, K, stride_am, stride_ak, stride_bk, stride_bn, stride_cm,
                 RELU: tl.constexpr, B: tl.constexpr):
          rm = tl.program_id(0) * B + tl.arange(0, B)
          rn = tl.program_id(1) * B + tl.arange(0, B)
          acc = tl.zeros((B, B), dtype=tl.float32)
          for k in range(0, tl.cdiv(K, B)):
              rk = k * B + tl.arange(0, B)
              x = tl.load(a + rm[:, None] * stride_am + rk[None, :] * stride_ak,
                          mask=(rm[:, None] < M) & (rk[None, :] < K), other=0.0)
              y = tl.load(b + rk[:, None] * stride_bk + rn[None, :] * stride_bn,
                          mask=(rk[:, None] < K) & (rn[None, :] < N), other=0.0)
              acc += tl.dot(x, y, input_precision="ieee")
          if RELU:
              acc = relu(acc)
          tl.store(c + rm[:, None] * stride_cm + rn[None, :], acc, mask=(rm[:, None] < M) & (rn[None, :] < N))
    matrix: {"M, N, K": [[16, 16, 16], [21, 19, 37]], RELU: [false, true]}
    tensors: {a: {shape: [M, K]}, b: {shape: [K, N]}, c: {shape: [M, N]}}
    args: {"stride_am, stride_ak": a.stride(), "stride_bk, stride_bn": b.stride(), stride_cm: c.stride(0), B: 16}
    grid: ["triton.cdiv(M, 16)", "triton.cdiv(N, 16)"]
    expect: {c: (a @ b).relu() if RELU else a @ b}

  - name: layer_norm
    kernel: |
      @triton.jit
      def layer_norm(x, w, out, stride, N, eps, HAS_W: tl.constexpr, BLOCK: tl.constexpr):
          row = tl.program_id(0).to(tl.int64)
          cols = tl.arange(0, BLOCK)
          mask = cols < N
          v = tl.load(x + row * stride + cols, mask=mask, other=0.0).to(tl.float32)
          mean = tl.sum(v, axis=0) / N
          d = tl.where(mask, v - mean, 0.0)
          y = d * (1.0 / tl.sqrt(tl.sum(d * d, axis=0) / N + eps))
          if HAS_W:
              y = y * tl.load(w + cols, mask=mask, other=1.0)
          tl.store(out + row * stride + cols, y, mask=mask)
    matrix: {M: 3, N: [5, 64], HAS_W: [false, true]}
    tensors: {x: {shape: [M, N]}, w: {shape: [N]}, out: {shape: [M, N]}}
    args: {stride: x.stride(0), BLOCK: 64, eps: 1.0e-5}
    grid: [M]
    expect: {out: "torch.nn.functional.layer_norm(x, (N,), w if HAS_W else None)"}

  - name: total
    kernel: |
      @triton.jit
      def add(a, b):
          return a + b

      @triton.jit
      def total(x, out, N, BLOCK: tl.constexpr):
          start = tl.program_id(0) * BLOCK
          if start >= N:
              return
          acc = tl.zeros([BLOCK], tl.float32)
          while start < N:
              cols = start + tl.arange(0, BLOCK)
              acc += tl.load(x + cols, mask=cols < N, other=0)
              start += BLOCK * tl.num_programs(0)
          tl.atomic_add(out, tl.reduce(acc, 0, add))
    matrix: {N: [5, 32, 75]}
    tensors: {x: {shape: [N]}, out: {shape: [1], values: 0}}
    args: {BLOCK: 16}
    grid: [2]
    expect: {out: "x.sum()[None]"}
