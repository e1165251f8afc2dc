specrun: 1
tests:
  - name: add
    description: A T.prim_func of its own, on shapes that the tiles divide and on one that they do not.
    backend: tilelang
    dtypes: [bfloat16, float32]
    shapes: [[128, 256], [67, 131]]
    kernel: |
      M, N, dtype = {{ shape[0] }}, {{ shape[1] }}, "{{ dtype }}"

      @T.prim_func
      def add(x: T.Tensor((M, N), dtype), y: T.Tensor((M, N), dtype), out: T.Tensor((M, N), dtype)):
          with T.Kernel(T.ceildiv(N, 64), T.ceildiv(M, 16), threads=128) as (across, down):
              for i, j in T.Parallel(16, 64):
                  row, column = down * 16 + i, across * 64 + j
                  out[row, column] = x[row, column] + y[row, column]
    tensors: {x: {}, y: {}, out: {}}
    expect:
      out: x + y
    tolerance: {exact: true}
