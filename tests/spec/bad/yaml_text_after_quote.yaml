specrun: 1
tests:
  - name: a
    call: "a" if b else "c"
