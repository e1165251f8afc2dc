specrun: 1
description: Matrix products in each dtype and precision, batched, accumulated, chained and pipelined.
defaults:
  template: block
tests:
  - name: dtypes
    ops:
      dot: {code: "tl.dot(x, y, out_dtype=out.dtype.element_ty)", ref: x @ y, widens: true}
    dtypes: [int8, floats, bfloat16, float8s]
    matrix:
      shape, shape_y, num_warps:
        - [[16, 32], [32, 16], 1]
        - [[16, 32], [32, 16], 8]
        - [[64, 64], [64, 32], 4]
        - [[128, 32], [32, 64], 8]
        - [[2, 16, 32], [2, 32, 32], 4]
      source: [loaded, transposed]
    xfail:
      - when: dtype == float64 and arch == "gfx942" and triton_version < (3, 7)
        reason: a float64 dot fails an assertion in the compiler
        strict: false

  - name: thin
    description: Fewer rows or columns than a tensor core's tile has.
    ops: &plain {dot: {code: "tl.dot(x, y)", ref: x @ y, widens: true}}
    dtypes: [int8, float16, float32]
    matrix:
      shape, shape_y: [[[1, 32], [32, 16]], [[16, 32], [32, 1]], [[4, 64], [64, 8]], [[64, 32], [32, 2]]]

  - name: extreme_int8
    ops: *plain
    dtypes: [int8]
    matrix: {shape: [[16, 128], [64, 128]], shape_y: [[128, 32]]}
    tensors: {xs: {values: edges()}, ys: {values: edges()}}

  - name: precision
    description: >-
      Each product may be wrong by two units in the last of the `bits` bits that the precision keeps. The operands are
      positive, so the same bound holds for the sum, with the rounding of its 32 additions.
    ops:
      ieee: {code: "tl.dot(x, y, input_precision='ieee')", ref: x @ y, bits: 24}
      no_tf32: {code: "tl.dot(x, y, allow_tf32=False)", ref: x @ y, bits: 24}
      tf32: {code: "tl.dot(x, y, input_precision='tf32')", ref: x @ y, bits: 10}
      tf32x3: {code: "tl.dot(x, y, input_precision='tf32x3')", ref: x @ y, bits: 20}
      bf16x3: {code: "tl.dot(x, y, input_precision='bf16x3')", ref: x @ y, bits: 15}
      bf16x6: {code: "tl.dot(x, y, input_precision='bf16x6')", ref: x @ y, bits: 22}
    matrix:
      shape, shape_y: [[[16, 32], [32, 16]], [[64, 32], [32, 64]], [[2, 16, 32], [2, 32, 16]]]
    tensors: &real {xs: {values: "uniform(1, 2)"}, ys: {values: "uniform(1, 2)"}}
    tolerance: {rtol: 2 * 2**-op.bits + 32 * 2**-24}
    raises: {when: op == "tf32x3" and target == "hip", type: CompilationError, match: input_precision}

  - name: sum_of_products
    description: A product written out with broadcasts keeps float32's precision and its own axes.
    ops:
      matrix: {code: "tl.sum(x[:, :, None] * y[None, :, :], 1)", ref: x @ y}
      first_axis: {code: "tl.sum(x[:, :, None] * y[None, :, :], 0)", ref: "x.sum(0)[:, None] * y"}
      last_axis: {code: "tl.sum(x[:, :, None] * y[None, :, :], 2)", ref: x * y.sum(1)}
      rows: {code: "tl.sum(x[:, None, :] * y[None, :, :], 2)", ref: x @ y.T}
    shapes: [[8, 8], [16, 16], [32, 32]]
    matrix: {shape_y: [same]}
    tensors: *real
    tolerance: {rtol: 34 * 2**-24}
    xfail:
      - when: op == "matrix" and shape[0] >= 16 and sm == 90 and triton_version < (3, 7)
        reason: &tf32 the sum is rewritten to a dot in TF32
      - when: op == "matrix" and shape[0] >= 16 and target != "interpreter" and triton_version < (3, 7)
        reason: *tf32
        strict: false
      - when: op in ["first_axis", "last_axis"] and shape[0] >= 16 and sm == 90 and triton_version < (3, 7)
        reason: &axis the sum is rewritten to a dot, whichever axis it runs along
      - when: >-
          op in ["first_axis", "last_axis"] and shape[0] >= 16 and target != "interpreter" and triton_version < (3, 7)
        reason: *axis
        strict: false

  - name: forms
    ops:
      accumulator: {code: "tl.dot(x, y, x.to(tl.float32))", ref: x @ y + x, widens: true}
      added: {code: "tl.dot(x, y) + 3", ref: x @ y + 3, widens: true}
      subtracted: {code: "y - tl.dot(x, y)", ref: y - x @ y, widens: true}
      float16_result: {code: "tl.dot(x, y, out_dtype=tl.float16)", ref: x @ y}
      both_transposed: {code: "tl.dot(x.T, y.T)", ref: x.T @ y.T, widens: true}
      with_itself: {code: "tl.dot(x, x.T)", ref: x @ x.T, widens: true}
      chained_left: {code: "tl.dot(tl.dot(x, y).to(x.dtype), y)", ref: x @ y @ y, widens: true}
      chained_right: {code: "tl.dot(x, tl.dot(x, y).to(x.dtype))", ref: x @ x @ y, widens: true}
      one_accumulator: {code: "tl.dot(y, x, tl.dot(x, y))", ref: x @ y + y @ x, widens: true}
      operand_summed_too:
        code: tl.dot(x.T, y) + tl.sum(x.to(tl.float32), 0)
        ref: x.T @ y + x.sum(0)
        widens: true
      row_maximum: {code: "tl.max(tl.dot(x, y), 1)", ref: (x @ y).max(1), widens: true}
      from_int8: {code: "tl.dot(x.to(tl.int8).to(x.dtype), y)", ref: x @ y, widens: true}
    dtypes: [float16]
    matrix:
      shape_y: [same]
      shape, placement, num_warps:
        - [[16, 16], straight, 4]
        - [[64, 64], straight, 4]
        - [[64, 64], accumulated, 4]
        - [[64, 64], running, 8]
    tensors: {xs: {values: "integers(-2, 3)"}, ys: {values: "integers(-2, 3)"}}

  - name: pipelined
    description: Fewer steps than stages, as many, and more; the last step is partly masked.
    template: matmul
    dtypes: [int8, float16, float32]
    matrix:
      M, N, K: [[70, 64, 32], [64, 80, 96], [64, 64, 208], [33, 65, 129]]
      BLOCK_M: [64]
      BLOCK_N: [64]
      num_stages: [1, 2, 4]
    tensors:
      a: {values: "integers(-4, 5)"}
      b: {values: "integers(-4, 5)"}
      out: {dtype: float32}
    tolerance: {atol: 0}

  - name: accumulator_in_a_loop
    description: The accumulator is cleared, scaled or left alone in some steps, or the loop has none.
    template: null
    ops:
      cleared_before: {code: "total = tl.dot(x, y, tl.where(step == 2, 0.0, total))", weights: [0, 0, 1, 1]}
      cleared_after: {code: "total = tl.where(step == 1, 0.0, tl.dot(x, y, total))", weights: [0, 0, 1, 1]}
      cleared_last: {code: "total = tl.where(step == 3, 0.0, tl.dot(x, y, total)) + tl.dot(x, y)", weights: [0, 0, 0, 1]}
      scaled: {code: "total = tl.dot(x, y, total * 2)", weights: [8, 4, 2, 1]}
      skipped: {code: "if step != 1: total = tl.dot(x, y, total)", weights: [1, 0, 1, 1]}
      twice: {code: "total = tl.dot(x, y, tl.dot(x, y, total))", weights: [2, 2, 2, 2]}
    dtypes: [float16]
    matrix:
      side, steps, num_stages: [[16, 4, 3], [64, 4, 1], [64, 4, 3], [64, 0, 3]]
    kernel: |
      @triton.jit
      def accumulate(xs, ys, out, steps, side: tl.constexpr):
          at = tl.arange(0, side)[:, None] * side + tl.arange(0, side)[None, :]
          total = tl.zeros([side, side], tl.float32)
          for step in range(steps):
              x, y = tl.load(xs + step * side * side + at), tl.load(ys + step * side * side + at)
              {{ op.code }}
          tl.store(out + at, total)
    tensors:
      xs: {shape: [4, side, side], values: "integers(-4, 5)"}
      ys: {shape: [4, side, side], values: "integers(-4, 5)"}
      out: {shape: [side, side], dtype: float32}
    expect:
      out: (xs @ ys * xs.new_tensor(op.weights)[:, None, None])[:steps].sum(0)
    tolerance: {atol: 0}

  - name: scaled
    description: Microscaling formats, in which every 32 elements along K share a power of two.
    template: scaled_dot
    matrix:
      - {left: [e2m1, e4m3, e5m2], right: [e2m1, e4m3, bf16], scaled: [both, left], M: [32], num_warps: [4]}
      - {left: [bf16, fp16], right: [e2m1, e5m2], scaled: [right], M: [32, 128], num_warps: [4]}
      - {left: [e2m1, e4m3], right: [e5m2], scaled: [both], M: [128], num_warps: [4, 8]}
    exclude: right == "bf16" and scaled == "both"
    xfail:
      - when: (scaled == "both" or scaled == "left" and right == "e2m1") and arch == "gfx942" and triton_version < (3, 7)
        reason: the compiler cannot lower two scales, or an e2m1 operand without its own
        strict: false
