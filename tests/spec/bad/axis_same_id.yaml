specrun: 1
defaults:
  call: abs(1)
  expect: {result: 1}
tests:
  - name: a
    dtypes: [floats, fp16]
  - name: b
    matrix: {f: ["g(x)", "g[x]"]}
