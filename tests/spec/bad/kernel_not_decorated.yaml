specrun: 1
tests:
  - name: copy
    kernel: |
      def copy(x, out):
          pass
    tensors:
      x: {shape: [1]}
      out: {shape: [1]}
    expect: {out: x}
