specrun: 1
default:
  call: abs(1)
tests:
  - name: a
