specrun: 1
defaults:
  call: abs(1)
  expect: {result: 1}
tests:
  - name: a
    expect: {result: null}
  - name: b
    expect: null
    assert: []
    raises: []
  - name: c
    ir: {stage: ttir}
  - name: d
    raises: {match: ""}
