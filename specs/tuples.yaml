specrun: 1
description: Tuples and named tuples as arguments and as values.
defaults:
  tolerance: {exact: true}
tests:
  - name: increment
    description: Each value, one higher, is stored through its pointer; the cells beyond the tuple keep their start.
    matrix:
      length: [0, 1, 2, 3, 4]
    kernel: |
      @triton.jit
      def incremented(values):
          result = ()
          for i in tl.static_range(len(values)):
              result += (values[i] + 1,)
          return result

      @triton.jit
      def scatter(pointers, values):
          values = incremented(values)
          for i in tl.static_range(len(pointers)):
              tl.store(pointers[i], values[i])
    tensors:
      out: {shape: [5], values: -1}
    args:
      pointers: tuple(out[i:] for i in range(length))
      values: tuple(10.5 * (i + 1) for i in range(length))
    expect:
      out: "[value + 1 for value in values] + [-1] * (5 - length)"

  - name: unpack_and_repack
    kernel: |
      @triton.jit
      def repack(pointers, values):
          first, nothing, second = pointers
          a, b = values
          packed = (second, nothing, first, a - b)
          tl.static_assert(packed[1] is None)
          tl.store(packed[0], packed[3])
          tl.store(packed[2], a * b)
    tensors:
      product: {shape: []}
      difference: {shape: []}
    args:
      pointers: [product, null, difference]
      values: [7.0, 3.0]
    expect: {product: 21, difference: 4}

  - name: nested
    description: The integer 1 is specialised to a constant, and must still arrive, in its place.
    kernel: |
      @triton.jit
      def combine(out, nest):
          tl.static_assert(nest[1][0] is None)
          tl.static_assert(nest[1][2][1] == 8)
          i = tl.arange(0, 8)
          tl.store(out + i, tl.load(nest[0] + i) * nest[1][2][1] + tl.load(nest[1][2][0] + i * nest[1][1]) + nest[2])

      @triton.jit
      def pass_on(out, nest):
          combine(out, nest)
    tensors:
      x: {shape: [8], dtype: int32}
      y: {shape: [8], dtype: int32}
      out: {shape: [8], dtype: int32}
    args:
      nest: [x, [null, 1, [y, tl.constexpr(8)]], 5]
    expect:
      out: 8 * x + y + 5

  - name: named_tuples
    description: A masked 64x64 block goes from a 32x32 input, through a captured function, to a 16x16 output.
    matrix:
      built: [on_the_host, in_the_kernel]
    setup: |
      from typing import NamedTuple

      class Matrix(NamedTuple):
          pointer: object
          shape: tuple
          strides: tuple

      class Closure(NamedTuple):
          function: object
          captured: tuple

      @triton.jit
      def scale_and_shift(values, scale, shift):
          return values * tl.load(scale) + shift

      @triton.jit
      def block_of(matrix, SIDE: tl.constexpr):
          rows, columns = tl.arange(0, SIDE)[:, None], tl.arange(0, SIDE)[None, :]
          pointers = matrix.pointer + rows * matrix.strides[0] + columns * matrix.strides[1]
          return pointers, (rows < matrix.shape[0]) & (columns < matrix.shape[1])
    kernel: |
      @triton.jit
      def transform(closure, source, {{ "target" if built == "on_the_host" else "out, out_strides" }}):
      {% if built == "in_the_kernel" %}
          target = Matrix(out, (16, 16), out_strides)
      {% endif %}
          pointers, inside = block_of(source, 64)
          values = closure.function(tl.load(pointers, mask=inside, other=0), *closure.captured)
          pointers, inside = block_of(target, 64)
          tl.store(pointers, values, mask=inside)
    tensors:
      x: {shape: [32, 32], dtype: int32}
      factor: {shape: [], dtype: int32, values: 3}
      out: {shape: [16, 16], dtype: int32}
    args:
      closure: Closure(scale_and_shift, (factor, 5))
      source: Matrix(x, tuple(x.shape), x.stride())
      target: Matrix(out, tuple(out.shape), out.stride())
      out_strides: out.stride()
    expect:
      out: x[:16, :16] * 3 + 5

  - name: items_cannot_be_assigned
    kernel: |
      @triton.jit
      def assign(values):
          values[0] = values[1]
    args:
      values: [2, 3]
    raises: {type: CompilationError, match: __setitem__}
