specrun: 1
tests:
  - name: a
    expect:
      out: {{ op }}(x)
