specrun: 1
description: Cumulative sums and products, and scans with a function of one's own.
defaults:
  template: block
  setup: |
    @triton.jit
    def latest(earlier, later):
        return tl.where(later != 0, later, earlier)

    @triton.jit
    def chained(gain, value, next_gain, next_value):
        return gain * next_gain, value * next_gain + next_value
tests:
  - name: dtypes
    ops:
      cumsum: &cumsum {code: "tl.cumsum(x, axis)", ref: x.cumsum(axis), widens: true}
      cumprod: {code: "tl.cumprod(x, axis)", ref: x.cumprod(axis), widens: true}
    dtypes: [ints, uints, floats, bfloat16]
    shapes: [[4, 16]]
    tensors: {xs: {values: "integers(max(int(lowest), -3), 4)"}}

  - name: narrow_integers_do_not_overflow
    ops: {cumsum: *cumsum}
    dtypes: [bool, int8, uint8, int16, uint16]
    shapes: [64]
    tensors: {xs: {values: typical()}}

  - name: sizes
    ops:
      cumsum: *cumsum
      reversed: &reversed {code: "tl.cumsum(x, axis, reverse=True)", ref: "backwards(np.cumsum, x, axis)"}
    dtypes: [int32]
    matrix:
      - {shape: [[1], [2], [8], [32], [128], [2048]], axis: [0], num_warps: [1, 4]}
      - {shape: [[1, 8], [2, 4], [4, 128], [128, 4], [32, 32]], axis: [0, 1], num_warps: [1, 8]}
      - {shape: [[4, 8, 16]], axis: [0, 1, -1], num_warps: [4]}

  - name: combine_fn
    description: These functions do not commute, so the order of their operands shows.
    ops:
      latest: {code: "tl.associative_scan(x, axis, latest)", ref: "last_nonzero(x, axis)"}
      latest_reversed:
        code: tl.associative_scan(x, axis, latest, reverse=True)
        ref: backwards(last_nonzero, x, axis)
      recurrence:
        code: tl.associative_scan((tl.where(x > 0, 1, -1).to(tl.int8), x), axis, chained)[1]
        ref: recurrence(np.where(x > 0, 1, -1), x, axis)
    dtypes: [int32]
    matrix:
      shape, axis, num_warps: [[[8], 0, 4], [[256], 0, 4], [[256], 0, 1], [[2, 64], 1, 2], [[32, 4], 0, 4]]
    tensors: {xs: {values: "integers(-99, 99) * (uniform() < 0.6)"}}

  - name: options
    ops:
      default_axis: {code: tl.cumsum(x), ref: x.cumsum(0)}
      as_int64: {code: "tl.cumsum(x, 1, dtype=tl.int64)", ref: x.cumsum(1), dtype: int64}
      cumprod_reversed: {code: "tl.cumprod(x, 0, reverse=True)", ref: "backwards(np.cumprod, x, 0)"}
      both_axes: {code: x.cumsum(0).cumsum(1), ref: x.cumsum(0).cumsum(1)}
      then_summed:
        code: tl.sum(tl.cumsum(x[:, :, None] * x[:, None, :], 0), 1)
        ref: (x[:, :, None] * x[:, None, :]).cumsum(0).sum(1)
    dtypes: [int32, float32]
