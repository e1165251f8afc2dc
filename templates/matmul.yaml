description: The product of an M by K and a K by N matrix, in tiles. The axis `precision` is the dot's input_precision.
matrix:
  M, N, K: [[33, 65, 129]]
  BLOCK_M: [32]
  BLOCK_N: [32]
  BLOCK_K: [32]
  precision: [ieee]
tensors:
  a: {shape: [M, K]}
  b: {shape: [K, N]}
  out: {shape: [M, N]}
args:
  a_m, a_k: a.stride()
  b_k, b_n: b.stride()
  out_m, out_n: out.stride()
grid: ["triton.cdiv(M, BLOCK_M)", "triton.cdiv(N, BLOCK_N)"]
expect:
  out: a @ b
