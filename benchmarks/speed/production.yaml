specrun: 1
description: Right kernels at the sizes of real models, for production.py.
tests:
  - name: rms_norm
    dtypes: [bfloat16]
    matrix: {M: 16384, N: 8192}
    kernel: production.py:rms_norm
    tensors: {x: {shape: [M, N]}, w: {shape: [N]}, out: {shape: [M, N]}}
    options: {num_warps: 8}
    grid: [M]
    expect: {out: "torch.nn.functional.rms_norm(x, [N], w, 1e-6)"}

  - name: matmul
    dtypes: [float16]
    matrix: {N: 4096}
    kernel: production.py:matmul
    tensors: {a: {shape: [N, N]}, b: {shape: [N, N]}, out: {shape: [N, N]}}
    options: {num_warps: 8}
    grid: [N // 128, N // 128]
    expect: {out: a @ b}

  - name: many_configs
    dtypes: [float16]
    matrix: {size: 256}
    kernel: production.py:tuned_matmul
    tensors: {a: {shape: [size, size]}, b: {shape: [size, size]}, out: {shape: [size, size]}}
    grid: "lambda meta: (size // meta['ROWS'], size // meta['COLUMNS'])"
    expect: {out: a @ b}

  - name: chunk_gla
    description: One forward and backward call into fla-core.
    dtypes: [float16]
    matrix: {shape: [[2, 512, 4, 64]]}
    setup: |
      from fla.ops.gla import chunk_gla
      from production import gated_linear_attention
    tensors:
      q: {shape: shape, grad: true}
      k: {shape: shape, grad: true}
      v: {shape: shape, grad: true}
      g: {shape: shape, grad: true, values: torch.nn.functional.logsigmoid(normal())}
    call: chunk_gla(q, k, v, g)[0]
    expect: {result: "gated_linear_attention(q, k, v, g)"}
    tolerance: {rms: 0.005}
    timeout: 300
