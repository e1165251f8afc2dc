specrun: 1
defaults:
  call: abs(1)
  expect: {result: 1}
tests:
  - name: a
    tolerance: {atoll: 1}
  - name: b
    expcet: {result: 1}
  - name: c
    tensors: {x: {shap: [1]}}
  - name: d
    skip: {when: true}
  - name: e
    colour: red
