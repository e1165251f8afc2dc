specrun: 1
tests:
  - name: gemm
    description: A tiled and pipelined product of float16 matrices, summed in float32.
    backend: tilelang
    dtypes: [float16]
    matrix:
      M, N, K: [[384, 256, 512]]
      BLOCK_M, BLOCK_N, BLOCK_K, num_stages: [[64, 64, 32, 2], [128, 128, 32, 3], [128, 64, 64, 0]]
    kernel: |
      @tilelang.jit(out_idx=[-1])
      def gemm(M, N, K, BLOCK_M, BLOCK_N, BLOCK_K, num_stages, dtype):
          @T.prim_func
          def main(a: T.Tensor((M, K), dtype), b: T.Tensor((K, N), dtype), out: T.Tensor((M, N), dtype)):
              with T.Kernel(T.ceildiv(N, BLOCK_N), T.ceildiv(M, BLOCK_M), threads=128) as (across, down):
                  left = T.alloc_shared((BLOCK_M, BLOCK_K), dtype)
                  right = T.alloc_shared((BLOCK_K, BLOCK_N), dtype)
                  total = T.alloc_fragment((BLOCK_M, BLOCK_N), "float32")
                  T.clear(total)
                  for step in T.Pipelined(T.ceildiv(K, BLOCK_K), num_stages=num_stages):
                      T.copy(a[down * BLOCK_M, step * BLOCK_K], left)
                      T.copy(b[step * BLOCK_K, across * BLOCK_N], right)
                      T.gemm(left, right, total)
                  T.copy(total, out[down * BLOCK_M, across * BLOCK_N])

          return main
    tensors:
      a: {shape: [M, K]}
      b: {shape: [K, N]}
      out: {shape: [M, N]}
    expect:
      out: a @ b
    ir:
      - {when: sm == 90, stage: source, contains: wgmma}
      - {when: target == "hip", stage: source, contains: mfma|wmma}
