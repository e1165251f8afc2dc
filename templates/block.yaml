description: >-
  One operation on a whole block `x` of the axis `shape`, wherever it may stand in a kernel.

  An op is a record. `code` is a Triton expression, or `body` is statements that set `result`; `ref` is the same in
  NumPy, and gives the result's shape. Both see `x`, the axis `axis` and, if the axis `shape_y` is a shape or `same`, a
  second block `y` (of `dtype_y`); the kernel also sees `SHAPE` and `at`, each element's row-major position. The result
  must have the op's `dtype`, by default that of `x`; with `widens: true` it may have any, and is stored in 32 bits or
  more. The tensors `xs` and `ys` hold a block for each step: small integers, so that no error is allowed.

  The axis `source` says where `x` comes from: loaded, masked (a load with `other`), transposed, row or scalar (a
  broadcast load), arange, constant, reduced (the result of a reduction) or product (the result of a dot).

  The axis `placement` says where the operation stands: straight, programs, branch, noinline (a helper), loop, while,
  unrolled, pipelined, flattened (a nest), accumulated (folded into a total in a loop), running (that total is also
  read inside the loop) or reused (it is read twice after the loop). The total begins at the axis `start`, and the axis
  `fold` is add, mul, max or min.
setup: blocks.py
shapes: [[8, 16]]
matrix:
  axis: [0]
  shape_y: [false]
  source: [loaded]
  placement: [straight]
  fold: [add]
  start: [0]
tensors:
  xs:
    shape: "[steps, *shape]"
    values: integers(max(int(lowest), -8), min(int(highest), 8) + 1)
  ys:
    shape: "[steps, *(shape if shape_y == 'same' else shape_y or [1])]"
    dtype: "{{ dtype_y | default(dtype | default(float32)) }}"
    values: integers(max(int(lowest), -8), min(int(highest), 8) + 1)
  out:
    shape: "[rows_written(placement, steps), *RESULT]"
    dtype: >-
      {% set own = dtype | default(float32) -%}
      {% set wide = own if own.bits >= 32 else float32 if own.is_floating_point else int32 -%}
      {{ op.dtype | default(wide if op.widens | default(false) else own) }}
args:
  steps: 1 if placement == "straight" else 3
  RESULT: >-
    result_shape(lambda x, y: {{ op.ref | default("x") }}, shape, shape if shape_y == "same" else shape_y or [1])
  SIZE: math.prod(RESULT)
grid: ["steps if placement in ('programs', 'branch') else 1"]
expect:
  out: >-
    placed(each_step(lambda x, y: {{ op.ref | default("x") }}, source, xs, ys, {{ dtype | default(float32) }} == uint64),
    placement, fold, start)
tolerance: {atol: 0}
