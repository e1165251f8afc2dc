specrun: 1
description: Sort, top-k, flip, gather, histogram and softmax.
defaults:
  template: block
tests:
  - name: sort_dtypes
    ops:
      sort: &sort {code: tl.sort(x), ref: np.sort(x)}
      flip: &flip {code: "tl.flip(x, axis)", ref: "np.flip(x, axis)"}
    dtypes: [int8, uint8, int16, int32, uint32, int64, floats, bfloat16]
    shapes: [8]
    tensors: {xs: {values: typical()}}

  - name: sort_sizes
    ops:
      sort: *sort
      descending: {code: "tl.sort(x, descending=True)", ref: -np.sort(-x)}
      top2: {code: "tl.topk(x, 2)", ref: "-np.sort(-x)[..., :2]"}
    shapes: [2, 16, 256, [4, 4], [8, 64], [2, 2, 4]]
    matrix: {num_warps: [1, 8]}
    tensors: {xs: {values: normal()}}
    skip: &slow
      when: target == "interpreter" and max(shape) > 32
      reason: the interpreter takes seconds to sort or flip a block of this size

  - name: sort_infinities
    ops: {sort: *sort, top4: {code: "tl.topk(x, 4)", ref: "-np.sort(-x)[:4]"}}
    shapes: [8]
    tensors: {xs: {values: [[1, inf, -inf, 1e-45, -2, inf, -1e-45, 3]]}}

  - name: top_k
    ops:
      one: {code: "tl.topk(x, 1)", ref: "-np.sort(-x)[..., :1]", widens: true}
      half: {code: "tl.topk(x, 4)", ref: "-np.sort(-x)[..., :4]", widens: true}
      all: {code: "tl.topk(x, 8)", ref: -np.sort(-x)}
    dtypes: [int32, float16]
    shapes: [8, [2, 8]]
    xfail:
      - when: op == "one" and len(shape) == 1 and triton_version < (3, 9)
        reason: topk of one element of a vector does not compile

  - name: bitonic_merge
    description: A row that rises and then falls comes out sorted.
    ops:
      rising: {code: tl.bitonic_merge(x), ref: np.sort(x)}
      falling: {code: "tl.bitonic_merge(x, descending=True)", ref: -np.sort(-x)}
    dtypes: [int32, float32]
    shapes: [16, [2, 8]]
    tensors:
      xs: {values: "integers(0, 3) - 4 * (arange() % shape[-1] - 5).abs()"}

  - name: flip
    ops: {flip: *flip}
    dtypes: [int32]
    matrix:
      - {shape: [[2], [32], [512]], axis: [0], num_warps: [1, 4]}
      - {shape: [[4, 8], [64, 16], [2, 4, 2]], axis: [0, 1, -1], num_warps: [4]}
    tensors: {xs: {values: typical()}}
    skip: *slow

  - name: flip_defaults
    ops:
      one_element: {code: "tl.flip(x, 0)", ref: x}
      last_dimension: {code: tl.flip(x), ref: "np.flip(x, -1)"}
    shapes: [[1, 8]]
    xfail:
      - when: op == "last_dimension" and triton_version < (3, 9)
        reason: flip does not compile with its default dim

  - name: gather
    ops: &gather
      gather: {code: "tl.gather(x, y, axis)", ref: "np.take_along_axis(x, y, axis)"}
    matrix:
      dtype_y: [int32]
      shape, shape_y, axis:
        - [[4], [4], 0]
        - [[32], [256], 0]
        - [[1024], [8], 0]
        - [[4, 4], [8, 4], 0]
        - [[8, 32], [8, 32], 1]
        - [[64, 64], [64, 16], 1]
        - [[128, 16], [256, 16], 0]
        - [[4, 8, 16], [4, 2, 16], 1]
        - [[2, 4, 8], [2, 4, 32], -1]
      num_warps: [1, 4, 8]
    tensors: &indices
      xs: {values: typical()}
      ys: {values: "integers(0, shape[axis])"}
    xfail:
      - when: shape == (2, 4, 8) and num_warps > 1 and sm == 90 and triton_version < (3, 7)
        reason: &crash the pass that makes a gather local to a warp fails an assertion
      - when: shape == (2, 4, 8) and num_warps > 1 and target != "interpreter" and triton_version < (3, 9)
        reason: *crash
        strict: false

  - name: gather_dtypes
    ops: *gather
    dtypes: [bool, int8, int64, float16, bfloat16, float64]
    matrix: {shape_y: [same], dtype_y: [int16, int64], axis: [1]}
    tensors: *indices

  - name: histogram
    ops:
      two_bins: {code: "tl.histogram(x & 1, 2)", ref: "counts(x & 1, 2)"}
      bins_32: {code: "tl.histogram(x & 31, 32)", ref: "counts(x & 31, 32)"}
      bins_512: {code: "tl.histogram(x, 512)", ref: "counts(x, 512)"}
      masked: {code: "tl.histogram(x & 15, 16, mask=x > 99)", ref: "counts(x[x > 99] & 15, 16)"}
    dtypes: [int32]
    shapes: [4, 32, 256, 2048]
    matrix: {num_warps: [1, 8]}
    tensors: {xs: {values: "integers(0, 512)"}}

  - name: histogram_beyond_its_bins
    description: Bins have a width of 1 and start at 0, so a value outside them is counted in none.
    ops:
      above: {code: "tl.histogram(x + 8, 8)", ref: "counts(x + 8, 8)"}
      below: {code: "tl.histogram(x - 1, 8)", ref: "counts(x - 1, 8)"}
    dtypes: [int32]
    shapes: [256]
    xfail:
      - when: op == "above" and target == "interpreter" and triton_version < (3, 9)
        reason: the interpreter counts the value num_bins in the last bin

  - name: softmax
    ops:
      softmax: {code: "tl.softmax(x, axis)", ref: "normalised_exp(x, axis)"}
      ieee: {code: "tl.softmax(x, axis, ieee_rounding=True)", ref: "normalised_exp(x, axis)"}
    matrix:
      shape, axis: [[[1], 0], [[8], 0], [[1024], 0], [[16, 16], 0], [[16, 16], 1], [[4, 64], 0], [[4, 64], 1]]
    tensors: {xs: {values: "normal(100, 2)"}}
    tolerance: {rtol: 1e-5}
    xfail:
      - when: axis == 1 and (sm == 90 or target == "interpreter") and triton_version < (3, 7)
        reason: &rows the maxima and sums of the rows are broadcast along the wrong axis
      - when: axis == 1 and triton_version < (3, 9)
        reason: *rows
        strict: false
