specrun: 1
tests:
  - name: row_sum
    backend: loops
    shapes: [[4, 33]]
    layouts: [contiguous, transposed]
    kernel: |
      def row_sum(program, x, out):
          out[program] = x[program].sum()
    tensors:
      x: {}
      out: {shape: "shape[:1]"}
    grid: ["shape[0]"]
    expect:
      out: x.sum(dim=1)
