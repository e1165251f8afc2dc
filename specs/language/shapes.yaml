specrun: 1
description: Operations that make blocks or change their shape.
defaults:
  template: block
  tensors: {xs: {values: typical()}, ys: {values: typical()}}
  tolerance: {exact: true}
tests:
  - name: rearrange
    ops:
      reshape: &reshape {code: "tl.reshape(x, (SHAPE[1] // 2, 2, SHAPE[0]))", ref: "x.reshape(-1, 2, shape[0])"}
      ravel: {code: tl.ravel(x), ref: x.ravel()}
      trans: &trans {code: tl.trans(x), ref: x.T}
      trans_ravel: {code: x.T.ravel(), ref: x.T.ravel()}
      expand_dims: {code: "tl.expand_dims(x, (0, -1))", ref: "x[None, :, :, None]"}
      broadcast_to:
        code: tl.broadcast_to(x[:, None, :], SHAPE[0], 4, SHAPE[1])
        ref: x[:, None, :].repeat(4, 1)
      join: &join {code: "tl.join(x, y)", ref: "np.stack([x, y], -1)"}
      join_of_transposes: {code: "tl.join(x.T, y.T)", ref: "np.stack([x.T, y.T], -1)"}
      split: {code: "tl.split(tl.join(x, y).trans(1, 0, 2))[1]", ref: y.T}
      halves:
        code: tl.split(x.reshape(SHAPE[0], 2, SHAPE[1] // 2).permute(0, 2, 1))[0]
        ref: x[:, :shape[1] // 2]
      interleave: &interleave {code: "tl.interleave(x, y)", ref: "np.stack([x, y], -1).reshape(shape[0], -1)"}
    matrix:
      shape_y: [same]
      shape, num_warps: [[[1, 2], 4], [[4, 4], 1], [[8, 64], 2], [[128, 32], 8]]

  - name: dtypes
    description: Moving an element keeps every bit of it.
    ops: {trans: *trans, join: *join}
    dtypes: [bool, int8, int16, int64, floats, bfloat16, float8_e5m2]
    shapes: [[32, 64]]
    matrix: {shape_y: [same]}
    tensors: {xs: {values: edges()}, ys: {values: edges()}}

  - name: permute
    ops:
      "021": {code: "tl.permute(x, 0, 2, 1)", ref: "x.transpose(0, 2, 1)"}
      "102": {code: "tl.permute(x, (1, 0, 2))", ref: "x.transpose(1, 0, 2)"}
      "120": {code: "x.permute(1, 2, 0)", ref: "x.transpose(1, 2, 0)"}
      "201": {code: "tl.trans(x, 2, 0, 1)", ref: "x.transpose(2, 0, 1)"}
      "210": {code: "tl.trans(x, (2, 1, 0))", ref: x.T}
      batched: {code: tl.trans(x), ref: "x.transpose(0, 2, 1)"}
    dtypes: [int8, float32]
    shapes: [[2, 4, 2], [8, 16, 32]]

  - name: broadcast
    ops:
      first: {code: "tl.broadcast(x, y)[0]", ref: "np.broadcast_arrays(x, y)[0]"}
      second: {code: "tl.broadcast(x, y)[1]", ref: "np.broadcast_arrays(x, y)[1]"}
    matrix:
      shape, shape_y: [[[8, 1], [1, 64]], [[16], [4, 16]], [[2, 1, 8], [32, 1]], [[1], [128]]]

  - name: any_order
    description: These may reorder the elements, so only the count of each value is checked.
    setup: import warnings; warnings.filterwarnings("ignore", ".* is deprecated")  # all three are, and still must work
    ops:
      view: {code: "tl.view(x, 4, SHAPE[0] // 4)", ref: "x.reshape(4, -1)"}
      reshape: {code: "tl.reshape(x, 4, SHAPE[0] // 4, can_reorder=True)", ref: "x.reshape(4, -1)"}
      cat: {code: "tl.cat(x, ~x, can_reorder=True)", ref: "np.concatenate([x, ~x])"}
    dtypes: [int8, int32]
    shapes: [8, 128, 1024]
    tensors: {out: {role: out}}
    expect: {out: null}
    tolerance: null
    assert: out.ravel().sort()[0] == (torch.cat([xs, ~xs]) if op == "cat" else xs).ravel().sort()[0]

  - name: newer
    ops:
      cat_rows: {code: "tl.cat(x, y, dim=0)", ref: "np.concatenate([x, y], 0)"}
      cat_columns: {code: "tl.cat(x, y, dim=1)", ref: "np.concatenate([x, y], 1)"}
      unsqueeze: {code: "tl.unsqueeze(x, 1)", ref: "x[:, None]"}
      squeeze: {code: "tl.squeeze(x[:, None, :], 1)", ref: x}
    shapes: [[2, 4], [32, 64]]
    matrix: {shape_y: [same]}
    raises: {when: "triton_version < (3, 7)", type: CompilationError}

  - name: create
    ops:
      zeros: {code: "tl.zeros(SHAPE, x.dtype)", ref: np.zeros_like(x)}
      zeros_like: {code: tl.zeros_like(x), ref: np.zeros_like(x)}
      full: {code: "tl.full(SHAPE, 1, x.dtype)", ref: np.ones_like(x)}
    dtypes: [bool, int8, uint64, float16, bfloat16, float64]

  - name: constants
    ops:
      negative_zero: {code: "tl.full(SHAPE, -0.0, tl.float32)", ref: "np.full(shape, -0.0)"}
      infinity: {code: "tl.full(SHAPE, float('-inf'), tl.float16) < x", ref: x > -inf, dtype: bool}
      tenth: {code: "tl.full(SHAPE, 0.1, tl.float64)", ref: "np.full(shape, 0.1)", dtype: float64}
      tiny_bfloat16: {code: "tl.full(SHAPE, 2.0**-40, tl.bfloat16)", ref: "np.full(shape, 2.0**-40)", dtype: bfloat16}
      lowest_int64: {code: "tl.full(SHAPE, -2**63, tl.int64)", ref: "np.full(shape, -2**63)", dtype: int64}
      highest_uint32: {code: "tl.full(SHAPE, 2**32 - 1, tl.uint32)", ref: "np.full(shape, 2**32 - 1)", dtype: uint32}
      scalar: {code: "tl.full([], 7, tl.int16)", ref: np.int64(7), dtype: int16}
      arange_of_one: {code: "tl.arange(0, 1) + 5", ref: "np.arange(5, 6)", dtype: int32}
      arange_from_16: {code: "tl.arange(16, 32)", ref: "np.arange(16, 32)", dtype: int32}
      arange_long: {code: "tl.arange(4096, 8192)", ref: "np.arange(4096, 8192)", dtype: int32}
    xfail:
      - when: op == "negative_zero" and (sm == 90 or target == "interpreter") and triton_version < (3, 7)
        reason: &zero full turns -0.0 into 0.0
      - when: op == "negative_zero" and triton_version < (3, 9)
        reason: *zero
        strict: false
      - when: op == "tiny_bfloat16" and sm == 90 and triton_version < (3, 7)
        reason: &tiny a small bfloat16 constant becomes zero
      - when: op == "tiny_bfloat16" and target != "interpreter"
        reason: *tiny
        strict: false

  - name: swizzle2d
    description: Positions run down each group of rows before they move to the next column; the last group may be short.
    matrix:
      rows, columns, group: [[4, 4, 2], [5, 7, 3], [3, 8, 4], [6, 2, 1]]
    template: null
    kernel: |
      @triton.jit
      def swizzle(out, rows, columns, group):
          i, j = tl.program_id(0), tl.program_id(1)
          row, column = tl.swizzle2d(i, j, rows, columns, group)
          tl.store(out + row * columns + column, i * columns + j)
    tensors: {xs: null, ys: null, out: {shape: [rows, columns], dtype: int32}}
    grid: [rows, columns]
    expect:
      out: torch.cat([part.reshape(columns, -1).T for part in torch.arange(rows * columns).split(group * columns)])
