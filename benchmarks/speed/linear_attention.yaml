specrun: 1
description: One forward and backward call into ten autotuned kernels, for `bench.py tuned`.
tests:
  - name: gated_linear_attention
    setup: from linear_attention import GatedLinearAttention, reference
    tensors:
      q: {shape: [256, 128], dtype: float16, grad: true}
      k: {shape: [256, 128], dtype: float16, grad: true}
      v: {shape: [256, 128], dtype: float16, grad: true}
      g: {shape: [256, 128], dtype: float16, grad: true}
    call: GatedLinearAttention.apply(q, k, v, g)
    expect: {result: "reference(q, k, v, g)"}
    tolerance: {rtol: 0.005, atol: 0.005}
