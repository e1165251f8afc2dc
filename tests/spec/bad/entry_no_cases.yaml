specrun: 1
defaults:
  call: abs(1)
  expect: {result: 1}
tests:
  - name: a
    dtypes: []
  - name: b
    matrix: []
  - name: c
    matrix: {n: [1, 2]}
    exclude: n > 0
  - name: d
    matrix:
      n:
