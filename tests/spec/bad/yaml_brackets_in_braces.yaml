specrun: 1
tests:
  - name: a
    expect: {out: x[0]}
