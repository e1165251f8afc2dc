specrun: 1
tests:
  - name: a
    dtypes: [float16, float32
    call: f()
