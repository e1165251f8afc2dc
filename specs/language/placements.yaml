specrun: 1
description: >-
  One operation of each family, times where its operand comes from and where it stands in the kernel. A compiler
  rewrites an operation by its surroundings, so most miscompiles show only here.
defaults:
  template: block
tests:
  - name: source
    ops: &families
      sum: &sum {code: "tl.sum(x, 1)", ref: x.sum(1)}
      sum_down: &sum_down {code: "tl.sum(x, 0)", ref: x.sum(0)}
      max: &max {code: "tl.max(x, 1)", ref: x.max(1)}
      argmin: {code: "tl.argmin(x, 1)", ref: x.argmin(1), dtype: int32}
      cumsum: {code: "tl.cumsum(x, 1)", ref: x.cumsum(1)}
      cumsum_up: {code: "tl.cumsum(x, 0, reverse=True)", ref: "backwards(np.cumsum, x, 0)"}
      gather:
        code: tl.gather(x, (at * 5 + 3) % SHAPE[1], 1)
        ref: np.take_along_axis(x, (positions_in(x) * 5 + 3) % shape[1], 1)
      histogram:
        code: tl.histogram(tl.max(x, 1).to(tl.int32) & 15, 16)
        ref: counts(x.max(1).astype(int) & 15, 16)
        dtype: int32
      trans: {code: tl.trans(x), ref: x.T}
      reshape: {code: "tl.reshape(x, SHAPE[1], SHAPE[0])", ref: "x.reshape(shape[::-1])"}
      interleave: {code: "tl.interleave(x, x + 1)", ref: "np.stack([x, x + 1], -1).reshape(shape[0], -1)"}
      split: {code: "tl.split(x.reshape(SHAPE[0], SHAPE[1] // 2, 2))[1]", ref: "x[:, 1::2]"}
      dot:
        code: tl.dot((x % 8).to(tl.float16), tl.trans(x % 4).to(tl.float16))
        ref: np.fmod(x, 8) @ np.fmod(x, 4).T
    matrix:
      - source: [masked, transposed, row, scalar, arange, constant, reduced, product]
        shape: [[16, 32]]
        num_warps: [4]
      - {source: [arange, reduced, product], shape: [[64, 16]], num_warps: [8]}

  - name: placement
    ops: *families
    shapes: [[16, 32]]
    matrix:
      placement: [programs, branch, noinline, loop, while, unrolled, pipelined, flattened, accumulated, running]
    xfail:
      - when: op in ["sum", "max"] and placement == "running" and sm == 90 and triton_version < (3, 7)
        reason: &read a total that is read inside its loop does not hold the steps so far
      - when: op in ["sum", "max"] and placement == "running" and target != "interpreter" and triton_version < (3, 7)
        reason: *read
        strict: false
      - when: op == "max" and placement == "accumulated" and sm == 90 and triton_version < (3, 7)
        reason: &mixed a reduction folded into a total by another operation starts from the wrong neutral value
      - when: op == "max" and placement == "accumulated" and target != "interpreter"
        reason: *mixed
        strict: false

  - name: computed_in_a_loop
    ops: *families
    shapes: [[16, 16]]
    matrix: {source: [arange, product], placement: [running], num_warps: [2]}

  - name: small_source
    description: Blocks smaller than a warp, in which several threads hold the same element.
    ops:
      sum: *sum
      cumsum: {code: "tl.cumsum(x, 1)", ref: x.cumsum(1)}
      sort: {code: tl.sort(x), ref: np.sort(x)}
      top2: {code: "tl.topk(x, 2)", ref: "-np.sort(-x)[:, :2]"}
      flip: {code: "tl.flip(x, 1)", ref: "np.flip(x, 1)"}
      xor_sum: {code: "tl.xor_sum(x, 0)", ref: "np.bitwise_xor.reduce(x, 0)"}
      histogram: {code: "tl.histogram(tl.ravel(x) & 3, 4)", ref: "counts(x & 3, 4)"}
    dtypes: [int32]
    shapes: [[2, 4]]
    matrix:
      - {source: [transposed, row, arange, constant, reduced], placement: [straight]}
      - {source: [loaded], placement: [running, pipelined]}

  - name: accumulator
    description: A reduction of several elements a thread, folded into a total that a loop carries.
    ops: {sum: *sum, sum_down: *sum_down, max: *max, min: {code: "tl.min(x, 1)", ref: x.min(1)}}
    matrix:
      - dtype: [float32]
        placement: [accumulated, running]
        fold: [add, mul, max, min]
        start: [2]
        shape, num_warps: [[[16, 256], 4]]
      - dtype: [int32, float32]
        placement: [accumulated, running, reused]
        fold: [add]
        start: [0]
        shape, num_warps: [[[16, 256], 4], [[4, 128], 1]]
    tensors:
      xs: {values: "integers(-3, 4) + 20 * integers(-2, 3) * (uniform() < 0.004)"}
    xfail:
      - when: >-
          dtype == float32 and op != "sum_down" and placement == "running" and sm == 90 and triton_version < (3, 7)
        reason: *read
      - when: >-
          dtype == float32 and op != "sum_down" and placement == "running" and target != "interpreter" and
          triton_version < (3, 7)
        reason: *read
        strict: false
      - when: >-
          dtype == float32 and op != "sum_down" and placement == "reused" and sm == 90 and triton_version < (3, 7)
        reason: &twice the compiler fails an assertion if a total is read twice after its loop
      - when: >-
          dtype == float32 and op != "sum_down" and placement == "reused" and target != "interpreter" and
          triton_version < (3, 8)
        reason: *twice
        strict: false
      - when: >-
          dtype == float32 and op != "sum_down" and op != fold and not (op == "sum" and fold == "add") and placement
          != "running" and sm == 90 and triton_version < (3, 7)
        reason: *mixed
      - when: >-
          dtype == float32 and op != "sum_down" and op != fold and not (op == "sum" and fold == "add") and placement
          != "running" and target != "interpreter"
        reason: *mixed
        strict: false

  - name: accumulator_shapes
    ops:
      sum: {code: "tl.sum(x, axis)", ref: x.sum(axis)}
      max: {code: "tl.max(x, axis)", ref: x.max(axis)}
    matrix:
      placement: [accumulated]
      fold, start: [[add, 5], [max, 150]]
      shape, axis: [[[1024], 0], [[1, 512], 1], [[256, 8], 1], [[2, 8, 128], 2], [[2, 64, 16], 1]]
    exclude: (op == "sum") != (fold == "add")
    tensors: {xs: {values: "normal(0, 60).round()"}}
