specrun: 1
description: Right and wrong JAX calls; test_jax.py holds the verdict of each.
defaults:
  backend: jax
  shapes: [[3, 5]]
  tensors: {x: {}}
  expect: {result: 2 * x}
tests:
  - name: dtypes
    dtypes: [bool, int64, uint32, bfloat16, float64, float8_e5m2]
    call: jnp.transpose(x)
    expect: {result: x.T}
    tolerance: {exact: true}
  - name: is_jitted
    setup: |
      def traced(x, factor, kind):
          assert isinstance(x, jax.core.Tracer) and factor == 2
          return {"scaled": (factor * x).astype(kind), "rest": [None, x.argmax()]}
    args: {factor: 2, kind: float32}
    call: traced(x, factor, kind)
    expect: {result: null, "result['scaled']": 2 * x, "result['rest'][1]": x.argmax().int()}
  - name: prints
    call: (jax.debug.print("{} elements", x.size), 2 * x)[1]
    assert: stdout == "15 elements\n"
  - name: no_strides
    layouts: [transposed]
    call: x + x
  - name: changes_a_setting
    setup: jax.config.update("jax_enable_x64", True)
    call: x * jnp.ones(()).itemsize
    expect: {result: 8 * x}
  - name: keeps_the_setting
    call: x * jnp.ones(()).itemsize
    expect: {result: 4 * x}
  - name: gradient
    matrix: {slope: [2, 3]}
    setup: |
      double = jax.custom_vjp(lambda x: 2 * x)
      double.defvjp(lambda x: (2 * x, None), lambda _, d: ({{ slope }} * d,))
    tensors: {x: {grad: true}, shift: {}}
    call: (double(x) + shift, shift > 0)
    expect: {result: "(2 * x + shift, shift > 0)"}
  - name: tuned
    matrix: {last: [32, 8]}
    setup: |
      import jax_triton

      @triton.autotune([triton.Config({"BLOCK": 16}), triton.Config({"BLOCK": {{ last }}})], key=[])
      @triton.jit
      def double(x, out, BLOCK: tl.constexpr):
          i = tl.arange(0, 16)
          tl.store(out + i, tl.where(i < BLOCK, 2 * tl.load(x + i, mask=i < 15), 0), mask=i < 15)
    call: jax_triton.triton_call(x, kernel=double, out_shape=x, grid=1)
    ir: {stage: ttir, contains: tt.store, count: 1}
  - name: lowered
    matrix: {platform: [cuda, tpu]}
    setup: |
      from jax.extend.core import Primitive
      from jax.interpreters import mlir

      double_p = Primitive("double")
      double_p.def_abstract_eval(lambda x: x)
      mlir.register_lowering(double_p, mlir.lower_fun(lambda x: 2 * x, False), platform="{{ platform }}")
    call: double_p.bind(x)

  - name: wrong_values
    call: 3 * x
  - name: wrong_dtype
    call: (2 * x).astype(jnp.float16)
  - name: refused
    call: x @ x
    raises: {type: TypeError, match: contracting dimensions}
  - name: does_not_trace
    setup: |
      def branch(x):
          return 2 * x if x.sum() > 0 else x + x
    call: branch(x)

  - name: triton_afterwards
    backend: triton
    setup: |
      import os

      @triton.jit
      def double(x, out):
          tl.store(out + tl.program_id(0), 2 * tl.load(x + tl.program_id(0)))
    kernel: double
    tensors: {out: {}}
    grid: [15]
    expect: {result: null, out: 2 * x}
    assert:
      - os.environ["TRITON_CACHE_DIR"].endswith("triton-cache")
      - device.type == "cpu" or torch.cuda.mem_get_info()[0] > torch.cuda.mem_get_info()[1] / 2
