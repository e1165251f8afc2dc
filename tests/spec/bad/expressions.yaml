specrun: 1
defaults:
  call: abs(1)
  expect: {result: 1}
tests:
  - name: a
    call: abs(1
  - name: b
    call: tourch.ones(1)
  - name: c
    call: abs(true)
  - name: d
    call: normal()
  - name: e
    expect: {result: stdout}
  - name: f
    args: {a: b, b: 1}
  - name: g
    tensors: {x: {shape: [n]}}
    args: {n: x.numel()}
  - name: h
    dtypes: int8
    call: abs(dtype == "int8")
  - name: i
    tensors: {x: {shape: 1}}
    call: abs(x.dtype == "float16")
  - name: j
    call: abs(target == "gpu")
  - name: k
    args: {1st: 1}
  - name: l
    args: {a: [1, {b: 2}]}
  - name: m
    grid: [2.5]
  - name: n
    grid: [1, 1, 1, 1]
  - name: o
    raises: {match: "f(x"}
  - name: p
    raises: {type: invalid operands}
  - name: q
    ir: {stage: ttir, lacks: a, count: 1}
  - name: r
    tolerance: {exact: true, atol: 1}
  - name: s
    env: {A=1: 1}
