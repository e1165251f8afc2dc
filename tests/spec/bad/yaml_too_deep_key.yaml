specrun: 1
tests:
  - name: a
    call: f()
      timeout: 3
