specrun: 1
tests:
  - name: copy
    kernel: |
      @triton.jit
      def copy(x, out):
          tl.store(out, tl.load(x))
    tensors:
      x: {shape: [1]}
      out: {shape: [1]}
    expect: {out: x}
---
specrun: 1
tests:
  - name: copy
    kernel: |
      @triton.jit
      def copy(x, out):
          tl.store(out, tl.load(x))
    tensors:
      x: {shape: [1]}
      out: {shape: [1]}
    expect: {out: x}
