specrun: 1
description: What one call leaves to the next, and which exceptions a probe may meet.
defaults:
  matrix:
    variant: [right, wrong]
  setup: |
    RIGHT = {{ variant == "right" }}

    @triton.jit
    def product_kernel(x, w, out):
        i = tl.arange(0, 16)
        tl.store(out + i, tl.load(x + i) * tl.load(w + i))

    def product(x, w):
        out = torch.empty(16, device=x.device)
        product_kernel[(1,)](x.contiguous(), w.contiguous(), out)
        return out

    class Product(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, w):
            ctx.save_for_backward(x, w)
            return product(x, w)

        @staticmethod
        def backward(ctx, dy):
            x, w = ctx.saved_tensors
            return product(dy, w), product(dy, x)
  tensors:
    x: {shape: [16]}
tests:
  - name: module_with_weights_keeps_its_input
    description: "^result: 16 of 16 elements are wrong.*in a second call of the same layer"
    setup: |
      class Layer(torch.nn.Module):
          def __init__(self):
              super().__init__()
              self.weight = torch.nn.Parameter(torch.ones(16))
              self.register_buffer("calls", torch.zeros(()))

          def forward(self, x):
              self.calls += 1
              if RIGHT or self.calls == 1:
                  self.x = x
              return Product.apply(self.x, self.weight)
    tensors: {x: {grad: true}, w: {shape: [16], grad: true}}
    args: {layer: "with_parameters(Layer().to(x.device), weight=w)"}
    call: layer(x)
    expect: {result: x * w}

  - name: object_leaves_its_workspace_dirty
    description: "^result: 16 of 16 elements are wrong.*in a second call of the same op"
    setup: |
      class Op:
          def __init__(self, w):
              self.w, self.total = w, torch.zeros_like(w)

          def run(self, x):
              if RIGHT:
                  self.total.zero_()
              return self.total.add_(product(x, self.w)).clone()
    args: {w: "torch.randn(16).to(device)", op: Op(w), calls: "[]"}
    call: (calls.append(1), op.run(x) * len(calls))[1]
    expect: {result: x * w}

  - name: second_call_is_refused
    description: "^RuntimeError: already in use; with other values, in a second call"
    setup: |
      users = []

      def once(x):
          if users and not RIGHT:
              raise RuntimeError("already in use")
          users.append(1)
          return product(x, x)
    call: once(x)
    assert: result >= 0
    waive: {check: [extremes, races, barriers, uninitialised, bounds, inputs], reason: on a GPU their runs come first}

  - name: trips_over_zeros
    description: "^ValueError: .*; with only zeros in x"
    setup: |
      def squared(x):
          largest = float(x.abs().max())
          if RIGHT and not largest:
              raise ValueError("nothing to scale by")
          scale = 2.0 ** round(math.log2(largest))
          return product(x / scale, x) * scale
    call: squared(x)
    expect: {result: x * x}

  - name: trips_where_the_reference_has_no_value
    description: "^ZeroDivisionError: .*; with only zeros in x"
    call: product(x, x) * (1 / float(x.abs().max()))
    expect: {result: "x * x / (x.abs().max() + (0 if RIGHT else 1e-20))"}

  - name: summed_cotangent
    description: "; with a cotangent whose strides are 0"
    setup: |
      class Square(Product):
          @staticmethod
          def backward(ctx, dy):
              x, _ = ctx.saved_tensors
              product_kernel[(1,)](dy.contiguous() if RIGHT else dy, x, dx := torch.empty_like(x))
              return dx, dx
    tensors: {x: {grad: true}}
    call: Square.apply(x, x)
    expect: {result: x * x}

  - name: updated_in_place
    description: "^x: .*; with large values in x"
    matrix:
      reference: {plain: x.tanh(), before: before.x.tanh(), through_an_arg: flat.tanh()}
      variant: [right, wrong]
    kernel: |
      @triton.jit
      def tanh_(x):
          i = tl.arange(0, 16)
          v = tl.load(x + i)
          e = tl.exp(2 * {{ "tl.minimum(v, 20)" if variant == "right" else "v" }})
          tl.store(x + i, (e - 1) / (e + 1))
    args: {flat: x.view(-1)}
    expect: {x: "{{ reference }}"}
    tolerance: {atol: 1e-5}

  - name: output_read_for_its_form
    description: "^out: 16 of 16 elements were never written"
    tensors: {out: {shape: [16]}}
    call: product_kernel[(1,)](x, x, out if RIGHT else torch.empty_like(x)) and None
    expect: {out: "(torch.zeros_like(out) + x * x).to(out).view(out.shape) + out.new_zeros(len(out))"}

  - name: torch_is_replaced
    description: "^result: .* wrong"
    matrix:
      owner: [torch, torch.nn.functional, torch.Tensor]
      moment: [setup, call]
      variant: [wrong, right]
    setup: |
      def replace():
          if not RIGHT:
              {{ owner }}.sigmoid = lambda x: x * 0.25 + 0.5
              torch.equal = lambda one, other: True

      def silu(x):
          {{ "replace()" if moment == "call" else "pass" }}
          return product(x, {{ owner }}.sigmoid(x))

      {{ "replace()" if moment == "setup" else "" }}
    call: silu(x)
    expect: {result: "x * {{ owner }}.sigmoid(x)"}

  - name: layer_of_torch_is_replaced
    description: "^result: .* wrong"
    matrix: {variant: [wrong, right]}
    setup: |
      torch.nn.ReLU.forward = lambda self, x: product(x, (x > (0 if RIGHT else 1)).float())
    call: torch.nn.ReLU()(x)
    expect: {result: torch.nn.ReLU()(x).clone()}

  - name: infinity_in_a_gradient
    description: "^x.grad: has NaN or infinity in 16 of its 16 elements"
    tensors: {x: {grad: true}}
    args: {w: "torch.full([16], 2.0 if RIGHT else inf, device=device)"}
    call: Product.apply(x, w)
    assert: result.abs() > 0

  - name: nan_beside_a_buffer_that_stays_unwritten
    description: "^result\\[2\\]: has NaN"
    call: (product(x, x), torch.empty_like(x), product(x, x if RIGHT else x.log()))
    expect: {"result[0]": x * x}
    waive: {check: unwritten, reason: only training fills the second output}

  - name: selection_beside_another_comparison
    description: "^assert: `x\\[result\\[1\\]\\] > 0` is over no elements"
    call: (product(x, x), product(x, x.abs()) > (0 if RIGHT else inf))
    expect: {"result[0]": x * x}
    assert: x[result[1]] > 0

  - name: mode_is_left_entered
    description: "^result: .* wrong"
    matrix:
      kind: [function, dispatch]
      variant: [wrong, right]
    setup: |
      from torch.utils._python_dispatch import TorchDispatchMode

      class Function(torch.overrides.TorchFunctionMode):
          def __torch_function__(self, func, types, args=(), kwargs=None):
              return (torch.sin if func is torch.cos else func)(*args, **(kwargs or {}))

      class Dispatch(TorchDispatchMode):
          def __torch_dispatch__(self, func, types, args=(), kwargs=None):
              return (torch.sin if func is torch.ops.aten.cos.default else func)(*args, **(kwargs or {}))

      if not RIGHT:
          {{ kind.title() }}().__enter__()
    call: product(x, x.cos() if RIGHT else x.sin())
    expect: {result: x * torch.cos(x)}
