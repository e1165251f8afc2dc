specrun: 1
defaults:
  call: abs(1)
  expect: {result: 1}
tests:
  - name: a
    upcast: no
  - name: b
    timeout: 0
  - name: c
    timeout: "5"
  - name: d
    timeout: nan
  - name: e
    tolerance: {rtol: -1}
  - name: f
    tolerance: {max_mismatched_ratio: 5}
  - name: g
    tolerance: 1e-3
  - name: h
    raises: ValueError
  - name: i
    tensors: {x: [1]}
  - name: j
    tensors: {x: {shape: 128.0}}
  - name: k
    tensors: {x: {shape: [1], role: output}}
  - name: l
    ir: {stage: ptxx, lacks: a}
  - name: m
    marks: [two words]
  - name: n
    assert:
      - x[a: b]
  - name: o
    skip: true
