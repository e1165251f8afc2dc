specrun: 1
description: JAX code of one's own, jitted on JAX arrays.
defaults:
  backend: jax
  shapes: [[8, 129]]
tests:
  - name: primitive
    description: A primitive with its own rules for shapes, lowering and differentiation.
    dtypes: [float32, float64]
    setup: |
      from jax.extend.core import Primitive
      from jax.interpreters import ad, mlir

      square_add_p = Primitive("square_add")
      square_add_p.def_abstract_eval(lambda x, y: x)
      mlir.register_lowering(square_add_p, mlir.lower_fun(lambda x, y: x * x + y, multiple_results=False))
      ad.defjvp(square_add_p, lambda dx, x, y: 2 * x * dx, lambda dy, x, y: dy)
    tensors:
      x: {grad: true}
      y: {grad: true}
    call: square_add_p.bind(x, y)
    expect:
      result: x * x + y
    ir: {stage: source, contains: stablehlo.multiply}

  - name: triton_call
    description: A Triton kernel in each direction, joined by jax.custom_vjp.
    dtypes: [float32]
    setup: |
      import jax_triton

      @triton.jit
      def multiply_kernel(x, y, count, out, BLOCK: tl.constexpr):
          i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
          tl.store(out + i, tl.load(x + i, mask=i < count) * tl.load(y + i, mask=i < count), mask=i < count)

      def launch(x, y):
          grid = triton.cdiv(x.size, 256)
          return jax_triton.triton_call(x, y, x.size, kernel=multiply_kernel, out_shape=x, grid=grid, BLOCK=256)

      multiply = jax.custom_vjp(launch)
      multiply.defvjp(lambda x, y: (launch(x, y), (x, y)), lambda xy, d: (launch(d, xy[1]), launch(d, xy[0])))
    tensors:
      x: {grad: true}
      y: {grad: true}
    call: multiply(x, y)
    expect:
      result: x * y
