specrun: 1
test:
  - name: a
