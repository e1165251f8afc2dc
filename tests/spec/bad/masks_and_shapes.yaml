specrun: 1
defaults:
  call: abs(1)
  expect: {result: 1}
tests:
  - name: m
    tensors: {x: {values: normal()}, y: {values: 0}}
  - name: n
    tensors: {x: {shape: 1, mask: x > 0}}
  - name: o
    tensors: {out: {shape: 1, mask: out > 0 * lenght}}
    expect: {out: 1}
  - name: p
    tensors: {out: {shape: 1, mask: ~out}}
    expect: {out: 1}
  - name: q
    call: null
    kernel: "lib:kernel"
    tensors: {out: {shape: 1}}
    expect: {result: null, out: result}
