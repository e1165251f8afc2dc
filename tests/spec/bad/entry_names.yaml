specrun: 1
defaults: {call: abs(1), expect: {result: 1}}
tests:
  - name: a
  - name: a
  - name: b[1]
  - timeout: 1
  - nmae: c
