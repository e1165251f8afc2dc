specrun: 1
defaults:
  template: softmax
tests:
  - name: sizes
    dtypes: [float16, bfloat16, float32, float64]
    shapes: [[1, 1], [3, 3], [2, 256], [3, 257], [2, 8191]]

  - name: layouts
    layouts: [transposed, padded, strided, misaligned, far]
    dtypes: [float16]

  - name: large_and_masked_scores
    description: exp overflows unless the maximum is taken off, and the whole first tile is masked out.
    shapes: [[3, 600]]
    tensors:
      x:
        values: torch.where(arange() % 600 < 300, -inf, normal(1000, 2))
