specrun: 1
tests:
  - name: a
    kernel: |
      @triton.jit
      def copy(x, out):
          tl.store(out, tl.load(x))
    tensors:
      x: {shape: [1]}
      out: {shape: [1]}
    expect: {result: x}
  - name: b
    kernel: |
      @triton.jit
      def copy(x, out):
          tl.store(out, tl.load(x))
    tensors:
      x: {grad: true, shape: [1]}
      out: {shape: [1]}
    expect: {out: x}
