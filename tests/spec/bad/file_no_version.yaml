tests:
  - name: a
    oops: 1
