specrun: 1
tests:
  - name: a
    kernel: @triton.jit
