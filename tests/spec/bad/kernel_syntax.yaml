specrun: 1
tests:
  - name: copy
    kernel: |
      @triton.jit
      def copy(x, out):
          value = tl.load(x)
          tl.store(out, value
    tensors:
      x: {shape: [1]}
      out: {shape: [1]}
    expect: {out: x}
