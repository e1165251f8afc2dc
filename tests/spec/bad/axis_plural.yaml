specrun: 1
defaults:
  call: abs(1)
  expect: {result: 1}
tests:
  - name: a
    matrix: {dtypes: [int8]}
