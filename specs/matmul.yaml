specrun: 1
defaults:
  template: matmul
tests:
  - name: sizes
    dtypes: [float16, bfloat16, float32]
    matrix:
      M, N, K: [[1, 1, 1], [3, 5, 7], [64, 32, 96], [33, 65, 129], [16, 16, 2049]]

  - name: layouts
    dtypes: [float16]
    layouts: {a: [contiguous, transposed, padded], b: [transposed, misaligned]}

  - name: tiles
    dtypes: [float16]
    matrix:
      M, N, K: [[130, 70, 200]]
      BLOCK_M, BLOCK_N, BLOCK_K, num_warps: [[16, 16, 16, 1], [64, 64, 32, 4], [128, 64, 64, 8]]
