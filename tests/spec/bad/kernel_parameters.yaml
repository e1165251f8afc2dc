specrun: 1
tests:
  - name: a
    kernel: |
      @triton.jit
      def copy(x_ptr, out, stride):
          pass
    tensors:
      x: {shape: [1]}
      out: {shape: [1]}
    expect: {out: x}
  - name: b
    args: {BLOKC: 4}
    kernel: |
      @triton.jit
      def copy(x, out, BLOCK: tl.constexpr = 1):
          pass
    tensors:
      x: {shape: [1]}
      out: {shape: [1]}
    expect: {out: x}
