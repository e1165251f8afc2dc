specrun: 1
defaults:
  call: abs(1)
  expect: {result: 1}
tests:
  - name: a
    tensors: {x: {}}
  - name: b
    tensors: {x: {shape: 1, dtype: flaot16}}
  - name: c
    tensors: {x: {shape: 1, dtype: torch.flaot16}}
  - name: d
    tensors: {x: {shape: 1, dtype: floats}}
  - name: e
    tensors: {x: {shape: 1, layout: paded}}
  - name: f
    tensors: {x: {shape: 1, role: out, values: 0}}
  - name: g
    tensors: {x: {shape: 1, role: scratch}}
    expect: {x: 1}
  - name: h
    tensors: {result: {values: 1}}
  - name: i
    tensors: {x: {shape: 1}}
    expect: {x.grad: 1}
  - name: j
    expect: {reslut: 1}
  - name: k
    tensors: {out: {shape: 1, role: out}}
    expect: {out: out + 1}
  - name: l
    tolerance: {output: reslut, atol: 1}
