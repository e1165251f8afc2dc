specrun: 1
defaults:
  call: abs(1)
  expect: {result: 1}
tests:
  - name: a
    ops:
      - +
      - >
      - <
  - name: b
    ops:
      - -
      - +
  - name: c
    ops:
      - |
      - ^
  - name: d
    ops:
      - ==
      - !=
  - name: e
    ops: [-, ~]
  - name: f
    ops:
      - +
      - # later
