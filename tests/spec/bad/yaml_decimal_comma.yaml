specrun: 1
defaults:
  call: abs(1)
  expect: {result: 1}
tests:
  - name: a
    tolerance: {rtol: 0,001}
  - name: b
    tolerance:
      atol: 0,5
  - name: c
    matrix: {scale: [0,5, 1,5]}
  - name: d
    matrix: {eps: [0,01]}
