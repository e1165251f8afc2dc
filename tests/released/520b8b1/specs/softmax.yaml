specrun: 1
tests:
  - name: softmax
    # The softmax of each row of a matrix, in tiles of BLOCK columns.
    template: softmax
    dtypes: [float16, bfloat16, float32]
    # The sizes that catch bugs: 1, 3, and a block plus one.
    shapes: [[1, 1], [3, 3], [3, 257]]
    # More axes for 'matrix', with their defaults: BLOCK (256).
