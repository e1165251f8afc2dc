specrun: 1
description: Row sums through TileLang's fragments.
defaults:
  backend: tilelang
  matrix:
    M, N: [[256, 256], [512, 128], [128, 512]]
  tensors:
    x: {shape: [M, N]}
    out: {shape: [M]}
tests:
  - name: row_sum
    dtypes: [float16, float32]
    kernel: |
      def row_sum(M, N, dtype, ROWS=32):
          @T.prim_func
          def main(x: T.Tensor((M, N), dtype), out: T.Tensor((M,), dtype)):
              with T.Kernel(T.ceildiv(M, ROWS), threads=128) as block:
                  rows = T.alloc_fragment((ROWS, N), "float32")
                  sums = T.alloc_fragment((ROWS,), "float32")
                  T.copy(x[block * ROWS, 0], rows)
                  T.reduce_sum(rows, sums, dim=1)
                  T.copy(sums, out[block * ROWS])

          return main
    expect:
      out: x.sum(dim=1)

  - name: row_sum_onto_ones
    description: With clear=False the sum is added, once, to what the fragment holds.
    dtypes: [float32]
    setup: import warnings; warnings.filterwarnings("ignore", "`tl.disable_tma_lower` is deprecated")
    kernel: |
      def row_sum_onto_ones(M, N, dtype, ROWS=8):
          @T.prim_func
          def main(x: T.Tensor((M, N), dtype), out: T.Tensor((M,), dtype)):
              with T.Kernel(T.ceildiv(M, ROWS), threads=32) as block:
                  rows = T.alloc_fragment((ROWS, N), dtype)
                  sums = T.alloc_fragment((ROWS,), dtype)
                  T.copy(x[block * ROWS, 0], rows)
                  T.fill(sums, 1)
                  T.reduce_sum(rows, sums, dim=1, clear=False)
                  T.copy(sums, out[block * ROWS])

          return main
    options:
      pass_configs: {tl.disable_tma_lower: true, tl.disable_warp_specialized: true}
    expect:
      out: x.sum(dim=1) + 1
