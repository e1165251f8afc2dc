specrun: 1
defaults:
  matrix:
    variant: [right, wrong]
  setup: |
    @triton.jit
    def multiply(a, b, out, count, b_step=1):
        i = tl.arange(0, 128)
        tl.store(out + i, tl.load(a + i, mask=i < count) * tl.load(b + i * b_step, mask=i < count), mask=i < count)

    def product(a, b, count=None, allocate=torch.empty_like):
        a, b = a.contiguous(), b.contiguous()
        out = allocate(a)
        multiply[(1,)](a, b, out, count or a.numel())
        return out

    def differentiable(backward):
        class Product(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x, w):
                ctx.save_for_backward(x, w)
                return product(x, w)

            @staticmethod
            def backward(ctx, dy):
                return backward(dy, *ctx.saved_tensors)

        return Product.apply

    def right_backward(dy, x, w):
        return product(dy, w), product(dy, x)
  tensors:
    x: {shape: [100]}
    w: {shape: [100]}
tests:
  - name: result_partly_written
    description: "^result: 1 of 100 elements was never written, all in the tail"
    dtypes: [float16, int16]
    call: product(x, w, 100 if variant == "right" else 99)
    expect: {result: x * w}

  - name: workspace_may_stay_unwritten
    description: "^result: 10 of 50 elements were never written"
    call: product(x, w, 50 if variant == "right" else 40)[:50]
    expect:
      result: (x * w)[:50]

  - name: store_past_any_allocation
    description: "^the tensor from \\w+\\(\\) at .*calls.yaml:\\d+: 1 element (is|was) written out of bounds, past its end"
    matrix:
      allocate: {zeros: "torch.zeros(99, device=a.device)", new_empty: "a.new_empty(99)", clone: "a[:99].clone()"}
      variant: [right, wrong]
    setup: |
      def allocate_one_short(a):
          return {{ allocate }}
    call: product(x, w, 99 if variant == "right" else 100, allocate_one_short)
    expect:
      result: (x * w)[:99]

  - name: inside_a_custom_op
    description: "^result: 1 of 100 elements was never written"
    setup: |
      @torch.library.custom_op("planted::product_{{ variant }}", mutates_args=())
      def registered(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
          return product(a, b, {{ 100 if variant == "right" else 99 }})
    call: registered(x, w)
    expect: {result: x * w}

  - name: nested_result
    description: "^result\\[1\\]\\['extra'\\]: is a tensor, but its reference is None"
    call: "(product(x, w), {'extra': None if variant == 'right' else x, 'count': 3})"
    expect:
      result: "(x * w, {'extra': None, 'count': 3})"

  - name: part_of_a_result
    description: "^result\\[1\\]: \\d+ of 100 elements are wrong"
    call: (None, product(x, w if variant == "right" else x))
    expect:
      result[1]: x * w

  - name: result_of_another_length
    description: "^result: is a tuple of 1, but its reference is a tuple of 2"
    call: (product(x, w),) * (2 if variant == "right" else 1)
    expect:
      result: (x * w, x * w)

  - name: number_as_a_result
    description: "^result: its one element is wrong"
    call: product(x, w)[0 if variant == "right" else 1].item()
    expect:
      result: x[0] * w[0]

  - name: wider_dtype
    description: "^result: has dtype float32, but its reference has float16"
    dtypes: [float16]
    call: product(x, w).to(x.dtype if variant == "right" else float32)
    expect: {result: x * w}

  - name: declared_dtype
    description: "^result: has dtype float16, not float32"
    dtypes: [float16]
    tensors:
      result: {dtype: float32}
    call: product(x.float(), w.float()).to(float32 if variant == "right" else float16)
    expect: {result: x * w}

  - name: in_place_output
    description: "^x: \\d+ of 100 elements are wrong"
    tensors:
      x: {values: normal()}
    call: "product(x, w, allocate=lambda a: a if variant == 'right' else a.clone())"
    expect: {x: x * w}

  - name: gradients_swapped
    description: "^x.grad: 100 of 100 elements are wrong"
    tensors: &both_with_gradients
      x: {grad: true}
      w: {grad: true}
    call: "differentiable(lambda *saved: right_backward(*saved)[:: 1 if variant == 'right' else -1])(x, w)"
    expect: {result: x * w}

  - name: gradient_left_out
    description: "^w.grad: the gradient is missing; the backward pass gave it none"
    tensors: *both_with_gradients
    call: "differentiable(lambda dy, x, w: (product(dy, w), product(dy, x) if variant == 'right' else None))(x, w)"
    expect: {result: x * w}

  - name: result_outside_the_graph
    description: "^x.grad: the gradient is missing; no output of the call requires grad"
    tensors: *both_with_gradients
    call: (differentiable(right_backward) if variant == "right" else product)(x, w)
    expect: {result: x * w}

  - name: gradient_partly_written
    description: "^w.grad: 1 of 100 elements was never written"
    tensors: *both_with_gradients
    call: "differentiable(lambda dy, x, w: (product(dy, w), product(dy, x, 100 if variant == 'right' else 99)))(x, w)"
    expect: {result: x * w}

  - name: cotangent_taken_as_contiguous
    description: "(the cotangent of result: .*read out of bounds|stride is assumed)"
    layouts: [strided]
    tensors:
      x: {grad: true}
    setup: |
      def backward(dy, x, w):
          dx = torch.empty_like(x)
          multiply[(1,)](w.contiguous(), dy, dx, 100, {{ "dy.stride(0)" if variant == "right" else 1 }})
          return dx, None
    call: differentiable(backward)(x, w)
    expect: {result: x * w}

  - name: backward_overwrites_an_input
    description: "^x: 100 of 100 elements were changed, though it is an input"
    tensors:
      x: {grad: true}
    setup: |
      def backward(dy, x, w):
          return product(dy, w, allocate=lambda a: {{ "a" if variant == "right" else "x.detach()" }}), None
    call: differentiable(backward)(x, w)
    expect: {result: x * w}

  - name: explicit_gradient
    description: "^x.grad: 100 of 100 elements are wrong"
    tensors:
      x: {grad: true}
    call: "differentiable(lambda dy, x, w: (product(dy, w if variant == 'right' else x), None))(x, w)"
    expect:
      result: (x * w).detach()
      x.grad: cotangent * w

  - name: module_parameter
    description: "^w.grad: 100 of 100 elements are wrong"
    matrix:
      given:
        by_name: with_parameters(Scale(), weight=w)
        wrapped_again: Scale(w)
      variant: [right, wrong]
    tensors: *both_with_gradients
    setup: |
      class Scale(torch.nn.Module):
          def __init__(self, weight=None):
              super().__init__()
              self.weight = torch.nn.Parameter(torch.ones(100) if weight is None else weight)

          def forward(self, x):
              backward = lambda dy, x, w: (product(dy, w), product(dy, {{ "x" if variant == "right" else "w" }}))
              return differentiable(backward)(x, self.weight)
    call: "{{ given }}(x)"
    expect: {result: x * w}

  - name: optional_argument
    description: "^result: 100 of 100 elements are wrong"
    matrix:
      has_bias: [true, false]
      variant: [right, wrong]
    tensors:
      x: {grad: true}
      b: {shape: [100], grad: true}
    args:
      bias: b if has_bias else None
    call: differentiable(right_backward)(x, w) + (0 if bias is None else bias) + (variant == "wrong")
    expect:
      result: x * w if bias is None else x * w + bias

  - name: in_place_with_a_gradient
    description: "^x.grad: 100 of 100 elements are wrong"
    tensors:
      x: {values: normal(), grad: true}
    setup: |
      class ScaleInPlace(torch.autograd.Function):
          @staticmethod
          def forward(ctx, x, w):
              ctx.mark_dirty(x)
              ctx.w = w
              return product(x, w, allocate=lambda a: x)

          @staticmethod
          def backward(ctx, dy):
              return {{ "product(dy, ctx.w)" if variant == "right" else "dy" }}, None
    call: ScaleInPlace.apply(x, w)
    expect: {x: x * w}

  - name: exception_in_the_wrapper
    description: "^ValueError: too long"
    setup: |
      def checked(x, w):
          if len(x) > {{ 100 if variant == "right" else 10 }}:
              raise ValueError("too long")
          return product(x, w)
    call: checked(x, w)
    expect: {result: x * w}

  - name: ir_of_a_launched_kernel
    description: "^ttir: contains 'arith.mulf', which it should lack"
    call: product(x, w)
    ir:
      stage: ttir
      lacks: "arith.{{ 'addf' if variant == 'right' else 'mulf' }}"
