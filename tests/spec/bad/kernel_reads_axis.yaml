specrun: 1
tests:
  - name: copy
    matrix: {N: [4]}
    kernel: |
      @triton.jit
      def copy(x, out):
          tl.store(out, N)
    tensors:
      x: {shape: [1]}
      out: {shape: [1]}
    expect: {out: x}
