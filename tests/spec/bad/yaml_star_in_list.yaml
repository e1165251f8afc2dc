specrun: 1
tests:
  - name: a
    ops: [+, -, *]
