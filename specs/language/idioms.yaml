specrun: 1
description: Short chains of operations that a compiler recognises and replaces by one instruction.
defaults:
  shapes: [512]
tests:
  - name: integers
    template: ternary
    ops:
      multiply_add: {code: x * y + z, ref: x * y + z}
      three_way_maximum: {code: "tl.maximum(tl.maximum(x, y), z)", ref: "x.maximum(y).maximum(z)"}
      largest_magnitude: {code: "tl.maximum(tl.abs(x), tl.abs(y))", ref: "x.abs().maximum(y.abs())"}
      minimum_of_negation: {code: "tl.minimum(tl.minimum(-x, y), z)", ref: "(-x).minimum(y).minimum(z)"}
      minimum_of_sum: {code: "tl.minimum(x + y, z)", ref: "(x + y).minimum(z)"}
      distance: {code: tl.abs(x - y) + z, ref: (x - y).abs() + z}
      saturation: {code: "tl.minimum(tl.maximum(x, 0), 100).to(x.dtype)", ref: "x.clamp(0, 100)"}
      blend: {code: x & z | y & ~z, ref: x & z | y & ~z}
      bit_field: {code: x << 2 >> 5, ref: x << 2 >> 5}
      overflow_test: {code: (x + 1 > x).to(x.dtype), ref: x + 1 > x}
      doubled_and_halved: {code: x * 2 // 2, ref: x * 2 // 2}
      sign: {code: (x > 0).to(x.dtype) - (x < 0).to(x.dtype), ref: x.sign()}
    dtypes: [ints]
    matrix: {data: [edges]}

  - name: division
    template: binary
    ops:
      quotient_and_remainder: {code: x // y * y + x % y, ref: x, like: "//"}
      python_remainder:
        code: tl.where((x % y != 0) & ((x < 0) != (y < 0)), x % y + y, x % y)
        ref: x % y
        like: "%"
    dtypes: [ints]
    matrix:
      - {data: [spread]}
      - {data: [spread], source_y: [scalar]}

  - name: floats
    description: Floats may not be regrouped.
    template: binary
    ops:
      added_and_taken: {code: x + y - y, ref: "(x + y).to(dtype).double() - y"}
      two_constants: {code: x + 1024 - 1024, ref: "(x + 1024).to(dtype).double() - 1024"}
      negated_difference: {code: (x - y) * -1, ref: -(x - y)}
      magnitude_of_product: {code: tl.abs(x * y), ref: (x * y).abs()}
    dtypes: [floats, bfloat16]
    matrix: {data: [typical, edges]}
    tolerance: {exact: true}

  - name: mapped
    description: A function of scalars, with a branch, applied to each element.
    template: binary
    ops:
      excess_or_double: {code: "tl.map_elementwise(excess_or_double, x, y)", ref: "torch.where(x > y, x - y, y + y)"}
    dtypes: [int32, float32]
    shapes: [32]
    setup: |
      @triton.jit
      def excess_or_double(x, y):
          if x > y:
              return x - y
          else:
              return y + y
