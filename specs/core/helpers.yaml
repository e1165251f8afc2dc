specrun: 1
tests:
  - name: three_results
    description: A jitted helper returns a tuple, and gives what the same code gives inline.
    kernel: |
      @triton.jit
      def sum_difference_product(a, b):
          return a + b, a - b, a * b

      @triton.jit
      def both_ways(x, y, through_helper, inline):
          i = tl.arange(0, 128)
          a, b = tl.load(x + i), tl.load(y + i)
          total, difference, product = sum_difference_product(a, b)
          tl.store(through_helper + i, total)
          tl.store(through_helper + 128 + i, difference)
          tl.store(through_helper + 256 + i, product)
          tl.store(inline + i, a + b)
          tl.store(inline + 128 + i, a - b)
          tl.store(inline + 256 + i, a * b)
    tensors:
      x: {shape: [128]}
      y: {shape: [128]}
      through_helper: {shape: [3, 128]}
      inline: {shape: [3, 128]}
    expect:
      through_helper: torch.stack([x + y, x - y, x * y])
      inline: torch.stack([x + y, x - y, x * y])
    tolerance: {exact: true}
