specrun: 1
tests:
  - name: a
    call: "f(x)
    expect: {result: 1}
