specrun: 1
defaults:
  call: abs(1)
  expect: {result: 1}
tests:
  - name: a
    dtypes: [flaot16, torch.int65]
  - name: b
    dtypes: float16, float32
  - name: c
    dtypes: [float16 float32]
  - name: d
    layouts: [paded]
  - name: e
    shapes: [[8, -1]]
  - name: f
    shapes: [[1.5]]
  - name: g
    matrix:
      M, N: [[1, 2], [3]]
  - name: h
    matrix: {block-size: [1]}
  - name: i
    dtypes: int8
    matrix: {dtype: int16}
