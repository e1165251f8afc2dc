specrun: 1
tests:
  - name: row_sum
    template: reduce
    dtypes: [float16, float32]
    shapes: [[256, 256], [512, 128], [128, 512]]
    matrix:
      accumulate: {overwrite: false, add: true}

  - name: row_extremes
    template: reduce
    ops: [max, min]
    dtypes: [int8, int64, float16, float32]
    shapes: [[3, 129]]
    layouts: [contiguous, transposed]
