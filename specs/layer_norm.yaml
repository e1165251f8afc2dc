specrun: 1
defaults:
  template: layer_norm
tests:
  - name: sizes
    dtypes: [float16, bfloat16, float32, float64]
    shapes: [[1, 1], [3, 3], [2, 256], [3, 257], [2, 8191]]

  - name: layouts
    layouts: [transposed, padded, strided, misaligned]

  - name: mean_far_from_zero
    description: The mean of the squares less the square of the mean would lose every digit.
    tensors:
      x:
        values: normal(300, 1)
