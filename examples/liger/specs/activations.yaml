specrun: 1
defaults:
  dtypes: [float32, bfloat16]
  matrix:
    - {shape: [[1, 3], [3, 129], [2, 7, 1000], [3, 8193]], layout: [contiguous]}
    - {shape: [[3, 129]], layout: [transposed, padded, misaligned]}
tests:
  - name: swiglu
    setup: from liger_kernel.ops.swiglu import LigerSiLUMulFunction
    tensors: &overwritten_by_their_gradients
      a: {grad: true, role: scratch}
      b: {grad: true, role: scratch}
    call: LigerSiLUMulFunction.apply(a, b)
    expect:
      result: torch.nn.functional.silu(a) * b

  - name: scaled_swiglu
    setup: from liger_kernel.ops.swiglu import LigerSiLUMulFunction
    matrix: [{shape: [[3, 129]]}]
    tensors: *overwritten_by_their_gradients
    call: LigerSiLUMulFunction.apply(a, b, 0.5)
    expect:
      result: torch.nn.functional.silu(0.5 * a) * b

  - name: geglu
    setup: from liger_kernel.ops.geglu import LigerGELUMulFunction
    tensors: *overwritten_by_their_gradients
    call: LigerGELUMulFunction.apply(a, b)
    expect:
      result: torch.nn.functional.gelu(a, approximate="tanh") * b

  - name: softmax
    setup: from liger_kernel.ops.softmax import LigerSoftmaxFunction
    tensors:
      x: {grad: true}
    call: LigerSoftmaxFunction.apply(x)
    expect: &softmax
      result: x.softmax(-1)

  - name: wide_softmax
    description: Wider than one block. In the second row a mask covers the whole first block.
    setup: from liger_kernel.ops.softmax import LigerSoftmaxFunction
    matrix:
      masked: [0, 66000]
    tensors:
      x:
        shape: [2, 70001]
        values: torch.where((arange() >= 70001) & (arange() < 70001 + masked), -inf, normal())
        grad: true
    call: LigerSoftmaxFunction.apply(x)
    expect: *softmax
    xfail:
      when: masked > 0
      reason: "Liger 0.8.7 gives NaN for a row whose whole first block is -inf: it takes exp(-inf - -inf)"
