specrun: 1
defaults:
  dtypes: [float32, bfloat16]
  matrix:
    - {shape: [[1, 3], [3, 129], [2, 67, 1000], [5, 8193]], layout: [contiguous]}
    - {shape: [[3, 129]], layout: [transposed, padded, misaligned]}
  tensors:
    x: {grad: true}
    w: {shape: "shape[-1:]", grad: true}
tests:
  - name: rms_norm
    setup: from liger_kernel.ops.rms_norm import LigerRMSNormFunction
    call: LigerRMSNormFunction.apply(x, w, 1e-6)
    expect:
      result: x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * w

  - name: rms_norm_options
    setup: from liger_kernel.ops.rms_norm import LigerRMSNormFunction
    shapes: [[37, 129]]
    matrix:
      - {casting: [llama, gemma, none], offset: [0.0, 1.0], weighted: [true]}
      - {casting: [llama, gemma, none], offset: [0.0], weighted: [false]}
    call: LigerRMSNormFunction.apply(x, w if weighted else None, 1e-6, offset, casting)
    expect:
      result: x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * (w + offset if weighted else 1)

  - name: rms_norm_many_rows
    description: More rows than a GPU has multiprocessors, so that each program of the backward pass sums several.
    setup: from liger_kernel.ops.rms_norm import LigerRMSNormFunction
    dtypes: [float32]
    matrix: [{shape: [[301, 5]], casting: [llama, gemma]}]
    call: LigerRMSNormFunction.apply(x, w, 1e-6, 0.0, casting)
    expect:
      result: x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * w

  - name: layer_norm
    setup: from liger_kernel.ops.layer_norm import LigerLayerNormFunction
    tensors:
      x: {values: "normal(2, 1)"}
      b: {shape: "shape[-1:]", grad: true}
    call: LigerLayerNormFunction.apply(x, w, b, 1e-5)
    expect:
      result: torch.nn.functional.layer_norm(x, shape[-1:], w, b, 1e-5)
