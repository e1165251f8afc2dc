description: >-
  One `dot_scaled` of an M by K and a K by N block. The axes `left` and `right` are their formats (e2m1, e4m3, e5m2,
  bf16 or fp16), and `scaled` says which have scales: left, right or both. Every product and sum is exact.
matrix:
  left: [e4m3]
  right: [e4m3]
  scaled: [both]
  M: [32]
  N: [32]
  K: [64]
setup: |
  STORED_AS = {"e2m1": torch.uint8, "e4m3": torch.float8_e4m3fn, "e5m2": torch.float8_e5m2}

  def decoded(rows, form, scales):
      """K runs along the rows. A byte of e2m1 holds two elements, the first in its low half."""
      if form == "e2m1":
          codes = torch.stack([rows & 15, rows >> 4], -1).flatten(1)
          sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], dtype=torch.float64)
          rows = sizes[codes & 7] * (1 - 2 * (codes >> 3))
      return rows if scales is None else rows * 2.0 ** (scales - 127).repeat_interleave(32, 1)
tensors:
  a:
    shape: [M, "K // 2 if left == 'e2m1' else K"]
    dtype: STORED_AS.get(left, left)
    values: integers(0, 256) if left == "e2m1" else integers(-4, 5)
  b:
    shape: ["K // 2 if right == 'e2m1' else K", N]
    dtype: STORED_AS.get(right, right)
    values: integers(0, 256) if right == "e2m1" else integers(-4, 5)
  a_scale: {shape: [M, K // 32], dtype: uint8, values: "integers(125, 130)"}
  b_scale: {shape: [N, K // 32], dtype: uint8, values: "integers(125, 130)"}
  out: {shape: [M, N], dtype: float32}
expect:
  out: >-
    decoded(a, left, None if scaled == "right" else a_scale)
    @ decoded(b.T, right, None if scaled == "left" else b_scale).T
tolerance: {atol: 0}
