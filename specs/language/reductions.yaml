specrun: 1
description: Reductions and arg-reductions over each axis, dtype and size of block.
defaults:
  template: block
  setup: |
    @triton.jit
    def plus(a, b):
        return a + b

    @triton.jit
    def extremes(low, high, other_low, other_high):
        return tl.minimum(low, other_low), tl.maximum(high, other_high)

    @triton.jit
    def larger_with_payload(key, payload, other_key, other_payload):
        first = (key > other_key) | ((key == other_key) & (payload > other_payload))
        return tl.where(first, key, other_key), tl.where(first, payload, other_payload)

    @triton.jit
    def larger_by_branch(a, b):
        if a > b:
            return a
        else:
            return b
tests:
  - name: dtypes
    ops:
      sum: &sum {code: "tl.sum(x, axis)", ref: "x.sum(axis)", widens: true}
      max: &max {code: "tl.max(x, axis)", ref: "x.max(axis)", widens: true}
      min: &min {code: "tl.min(x, axis)", ref: "x.min(axis)", widens: true}
      argmax: &argmax {code: "tl.argmax(x, axis)", ref: "x.argmax(axis)", dtype: int32}
      argmin: &argmin {code: "tl.argmin(x, axis)", ref: "x.argmin(axis)", dtype: int32}
    dtypes: [ints, uints, floats, bfloat16]
    shapes: [[16, 8]]
    matrix: {axis: [1]}

  - name: extreme_integers
    description: Narrow sums do not overflow, wide ones wrap, and unsigned values compare as unsigned.
    ops: {sum: *sum, max: *max, min: *min, argmax: *argmax}
    dtypes: [ints, uints]
    shapes: [[4, 32]]
    tensors: {xs: {values: typical()}}

  - name: special_floats
    description: max and min pass over NaN, and sum does not.
    ops:
      sum: *sum
      max: {code: "tl.max(x, axis)", ref: "np.fmax.reduce(x, axis)", widens: true}
      min: {code: "tl.min(x, axis)", ref: "np.fmin.reduce(x, axis)", widens: true}
    dtypes: [floats, bfloat16]
    shapes: [[64, 4]]
    matrix: {axis: [1]}
    tensors: {xs: {values: "torch.tensor([nan, inf, -inf, 1, -2, 3, 0.5, -4])[integers(0, 8)]"}}

  - name: sizes
    description: From one element, through less than a warp, to several elements a thread.
    ops: {sum: *sum, argmin: *argmin}
    shapes: [1, 2, 16, 32, 64, 512, 4096]
    matrix: {num_warps: [1, 4, 16]}
    tensors: {xs: {values: "integers(1, 200)"}}

  - name: axes
    ops: {sum: *sum, max: *max, argmax: *argmax}
    matrix:
      - {shape: [[1, 16], [16, 1], [2, 4], [4, 128], [128, 4], [64, 64]], axis: [0, 1], num_warps: [1, 8]}
      - {shape: [[2, 2, 32], [8, 16, 4]], axis: [0, 1, -1], num_warps: [1, 4]}
      - {shape: [[2, 4, 2, 8], [2, 2, 4, 2, 4]], axis: [-2], num_warps: [4]}
    tensors: {xs: {values: "integers(-200, 200)"}}

  - name: options
    ops:
      sum_of_all: {code: tl.sum(x), ref: x.sum()}
      max_of_all: {code: tl.max(x), ref: x.max()}
      sum_of_all_kept: {code: "tl.sum(x, keep_dims=True)", ref: x.sum(keepdims=True)}
      sum_kept: {code: "tl.sum(x, 1, keep_dims=True)", ref: "x.sum(1, keepdims=True)"}
      min_kept: {code: "tl.min(x, 0, keep_dims=True)", ref: "x.min(0, keepdims=True)"}
      argmax_kept: {code: "tl.argmax(x, 1, keep_dims=True)", ref: "x.argmax(1, keepdims=True)", dtype: int32}
      sum_as_int64: {code: "tl.sum(x, 0, dtype=tl.int64)", ref: x.sum(0), dtype: int64}
      count: {code: "tl.sum(x > 0, 1)", ref: (x > 0).sum(1), widens: true}
      any: {code: "tl.max(x > 6, 1)", ref: (x > 6).any(1), widens: true}
      all: {code: "tl.min(x > -7, 1)", ref: (x > -7).all(1), widens: true}
      max_value: {code: "tl.max(x, 1, return_indices=True)[0]", ref: x.max(1)}
      max_index: {code: "tl.max(x, 1, return_indices=True)[1]", ref: x.argmax(1), dtype: int32}
      min_index: {code: "tl.min(x, 0, return_indices=True)[1]", ref: x.argmin(0), dtype: int32}
      any_tie:
        code: tl.gather(x, tl.argmax(x, 1, tie_break_left=False, keep_dims=True), 1)
        ref: x.max(1, keepdims=True)
      method: {code: x.sum(1).max(0), ref: x.sum(1).max(0)}
      centred: {code: "x - tl.max(x, 1)[:, None] + tl.sum(x, 0)", ref: "x - x.max(1)[:, None] + x.sum(0)"}
    dtypes: [int32, float32]

  - name: bitwise
    ops:
      xor_sum: {code: "tl.xor_sum(x, axis)", ref: "np.bitwise_xor.reduce(x, axis)"}
      reduce_or: {code: "tl.reduce_or(x, axis)", ref: "np.bitwise_or.reduce(x, axis)"}
    dtypes: [bool, int8, uint16, int32, int64]
    shapes: [[4, 8]]
    matrix: {axis: [0, 1]}
    tensors: {xs: {values: "typical() * (uniform() < 0.4)"}}

  - name: combine_fn
    ops:
      plus: {code: "tl.reduce(x, axis, plus)", ref: x.sum(axis)}
      kept: {code: "tl.reduce(x, axis, plus, keep_dims=True)", ref: "x.sum(axis, keepdims=True)"}
      branching: {code: "tl.reduce(x, axis, larger_by_branch)", ref: x.max(axis)}
      two_operands:
        body: |
          low, high = tl.reduce((x, x), axis, extremes)
          result = 100 * high + low
        ref: 100 * x.max(axis) + x.min(axis)
      mixed_widths:
        body: |
          key, payload = tl.reduce((x.to(tl.int8), at.to(tl.int64)), axis, larger_with_payload)
          result = key.to(tl.int64) * 1000 + payload
        ref: (x * 1000 + positions_in(x)).max(axis)
        dtype: int64
    dtypes: [int32]
    matrix:
      shape, axis: [[[8], 0], [[2, 64], 1], [[32, 4], 0]]
