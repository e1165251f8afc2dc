specrun: 1
tests:
  - name: a
    call: abs(1)
    expect: {result: 1}
    marks: [slow, skipif]
