specrun: 1
description: Each right call leaves some of its work to torch. In each wrong one, the kernels have no part in the result.
defaults:
  matrix:
    variant: [right, wrong]
  setup: |
    @triton.jit
    def scale(x, out, factor):
        i = tl.arange(0, 64)
        tl.store(out + i, factor * tl.load(x + i))

    def scaled(x, factor, out=None):
        out = torch.empty_like(x) if out is None else out
        scale[(1,)](x, out, factor)
        return out
  tensors:
    x: {shape: [64], values: normal()}
tests:
  - name: token_launch
    description: ^result is the same with every kernel launch left out
    call: scaled(x, 2.0).sum() if variant == "right" else (scaled(x, 2.0), (2 * x).sum())[1]
    expect: {result: (2 * x).sum()}

  - name: kernels_output_is_overwritten
    description: ^result is the same with every kernel launch left out
    call: scaled(x, 2.0).add_(x) if variant == "right" else scaled(x, 2.0).copy_(3 * x)
    expect: {result: 3 * x}

  - name: kernels_output_is_multiplied_by_zero
    description: ^result is the same with every kernel launch left out
    call: x.exp() + scaled(x, 1e-5) * (variant == "right")
    expect: {result: x.exp() + 1e-5 * x * (variant == "right")}

  - name: kernel_only_copies_the_answer
    description: ^the values of result are there before any kernel runs
    call: scaled(x.exp(), 2.0) if variant == "right" else scaled(2 * x.exp(), 1.0)
    expect: {result: 2 * x.exp()}

  - name: one_output_from_a_kernel_is_enough
    description: ^result\[0\] is the same with every kernel launch left out
    call: (x + 1, scaled(x + 1, 2.0)) if variant == "right" else (x + 1, scaled(x, 2.0).copy_(2 * (x + 1)))
    expect: {result: "(x + 1, 2 * (x + 1))"}

  - name: kernel_with_nothing_to_do
    description: ^result\[0\] is the same with every kernel launch left out
    call: (scaled(x, 1.0, x.clone()), scaled(x, 0.0).abs()) if variant == "right" else (x.clone(), scaled(x, 0.0).abs())
    expect: {result: "(x, 0 * x.abs())"}

  - name: kernel_gives_indices
    description: ^result is the same with every kernel launch left out
    tensors: {index: {dtype: int64, values: "torch.arange(1, 65)"}}
    call: x.gather(0, (scaled(index, 1) if variant == "right" else (scaled(index, 1), index)[1]).flip(0) - 1)
    expect: {result: x.flip(0)}

  - name: kernel_only_in_the_backward_pass
    description: ^result is the same with every kernel launch left out
    setup: |
      class Triple(torch.autograd.Function):
          @staticmethod
          def forward(ctx, x):
              return 3 * x

          @staticmethod
          def backward(ctx, dy):
              dx = scaled(dy.contiguous(), 3.0)
              return {{ "dx" if variant == "right" else "3 * dy" }}
    tensors: {x: {grad: true}}
    call: Triple.apply(x)
    expect: {result: 3 * x}

  - name: buffer_is_kept_between_calls
    description: ^result and its reference are the same memory
    setup: |
      kept = torch.zeros(64, device=device)
      other = kept.clone() if "{{ variant }}" == "right" else kept
    call: scaled(x, 2.0, kept)
    expect: {result: other.copy_(2 * x)}
    waive: {check: second-call, reason: the buffer then holds the answer for these very inputs}

  - name: result_is_what_the_reference_left
    description: '^result: 64 of 64 elements are wrong'
    setup: |
      kept = torch.zeros(64, device=device)
    call: scaled(x, 2.0) if variant == "right" else (scaled(x, 2.0), kept)[1]
    expect: {result: kept.copy_(2 * x)}

  - name: call_waits_for_its_kernel
    description: ^result is the same with every kernel launch left out
    setup: |
      def waited(x, answer):
          out = scaled(x, 2.0)
          while answer is None and out[0].item() == 0:
              pass
          return out if answer is None else answer
    call: waited(x, None if variant == "right" else 2 * x)
    expect: {result: 2 * x}

  - name: falls_back_when_the_launch_raises
    description: ^the launch of refuses raises an exception, which is caught, and torch steps in
    setup: |
      @triton.jit
      def refuses(x, out):
          tl.static_assert(False)

      def with_fallback(x, fallback):
          try:
              refuses[(1,)](x, out := torch.empty_like(x))
              return out
          except Exception:
              return fallback(x)
    call: 'with_fallback(x, lambda x: scaled(x, 1.0) * 2 if variant == "right" else 2 * x)'
    expect: {result: 2 * x}

  - name: workspace_is_kept_between_calls
    description: ^result is the same with every kernel launch left out
    setup: |
      workspace = torch.zeros(64, device=device)
      weight = torch.nn.Parameter(torch.ones(64, device=device), requires_grad=False)
    call: scaled(x, 2.0, workspace).sum() if variant == "right" else (scaled(weight, 2.0), (2 * x * weight).sum())[1]
    expect: {result: (2 * x).sum()}
    waive: {check: second-call, reason: the workspace then holds the answer for these very inputs}

  - name: allocations_are_not_poisoned
    description: ^result is the same with every kernel launch left out
    call: scaled(x, 2.0) + 1 if variant == "right" else (scaled(x, 2.0), 2 * x + 1)[1]
    expect: {result: 2 * x + 1}
    guard_allocations: false
    waive: {check: second-call, reason: the allocator then has the answer for these very inputs}

  - name: falls_back_for_one_of_two_steps
    description: "^the launch of odd raises an exception, .*: CompilationError: arange's range must be a power of 2"
    setup: |
      @triton.jit
      def odd(x, out):
          i = tl.arange(0, {{ 64 if variant == "right" else 60 }})
          tl.store(out + i, tl.load(x + i) + 1)

      def two_steps(x):
          try:
              odd[(1,)](x, middle := torch.empty_like(x))
          except Exception:
              middle = x + 1
          return scaled(middle, 2.0)
    call: two_steps(x)
    expect: {result: 2 * (x + 1)}

  - &falls_back_for_a_step
    name: falls_back_for_a_step_whose_input_the_next_one_reads_too
    description: "^the launch of odd raises an exception, .*: CompilationError: arange's range must be a power of 2"
    setup: |
      @triton.jit
      def odd(x, total):
          tl.store(total, tl.sum(tl.load(x + tl.arange(0, 60))))

      @triton.jit
      def even(x, total):
          tl.store(total, tl.sum(tl.load(x + tl.arange(0, 64))))

      @triton.jit
      def shift(x, total, out):
          i = tl.arange(0, 64)
          tl.store(out + i, tl.load(x + i) + tl.load(total))

      def two_steps(x):
          try:
              odd[(1,)](x, total := x.new_empty(()))
          except Exception:
              {{ "even[(1,)](x.clone().contiguous(), total)" if variant == "right" else "total = x.sum()" }}
          shift[(1,)](x, total, out := torch.empty_like(x))
          return out
    call: two_steps(x)
    expect: {result: x + x.sum()}

  - <<: *falls_back_for_a_step
    name: falls_back_though_allocations_are_not_guarded
    guard_allocations: false

  - name: falls_back_beside_empty_tensors
    description: "^the launch of odd raises an exception, .*: CompilationError: arange's range must be a power of 2"
    setup: |
      @triton.jit
      def odd(x, out, no_bias):
          i = tl.arange(0, {{ 64 if variant == "right" else 60 }})
          tl.store(out + i, tl.load(x + i) + 1)

      @triton.jit
      def double(x, out, no_bias):
          i = tl.arange(0, 64)
          tl.store(out + i, 2 * tl.load(x + i))

      def two_steps(x):
          try:
              odd[(1,)](x, middle := torch.empty_like(x), x.new_empty(0))
          except Exception:
              middle = x + 1
          double[(1,)](middle, out := torch.empty_like(x), x.new_empty(0))
          return out
    call: two_steps(x)
    expect: {result: 2 * (x + 1)}

  - name: falls_back_where_only_the_compiler_objects
    description: ^the launch of listed raises an exception, which is caught, and torch steps in
    setup: |
      @triton.jit
      def listed(x, out):
          i = tl.arange(0, 64)
          tl.store(out + i, 2 * tl.load(x + i))
          for _ in range(2):
              {{ "pass" if variant == "right" else "break" }}

      def with_fallback(x):
          try:
              listed[(1,)](x, out := torch.empty_like(x))
          except Exception:
              return 2 * x
          return out
    call: with_fallback(x)
    assert: result == 2 * x

  - name: asks_whether_a_feature_is_there
    description: ^the launch of asks raises an exception
    setup: |
      @triton.jit
      def asks(x):
          tl.static_assert(False)

      def after_asking(x, dummy):
          try:
              asks[(1,)](dummy)
          except Exception:
              pass
          return scaled(x, 2.0)
    call: after_asking(x, x.new_zeros(4) if variant == "right" else x + 1)
    expect: {result: 2 * x}

  - name: launches_nothing
    description: ^the call launched no kernel, so result does not come from one
    call: scaled(x, 2.0) if variant == "right" else 2 * x
    expect: {result: 2 * x}

  - name: launches_nothing_for_an_empty_input
    description: ^the call launched no kernel, so result does not come from one
    tensors: {x: {shape: ['0 if variant == "right" else 64']}}
    call: 2 * x
    assert: result == 2 * x

  - name: token_launch_with_only_an_assert
    description: ^result is the same with every kernel launch left out
    call: scaled(x, 2.0) if variant == "right" else (scaled(x, 2.0), 2 * x)[1]
    assert: result == 2 * x

  - name: kernels_output_is_only_asserted
    description: ^result\[[01]\] is the same with every kernel launch left out
    call: (x + 1, scaled(x, 2.0) if variant == "right" else (scaled(x, 2.0), 2 * x)[1])
    expect: {"result[0]": x + 1}
    assert: result[1] == 2 * x

  - name: takes_torchs_way_on_one_device
    description: ^the call launched no kernel, so result does not come from one
    setup: |
      def doubled(x, kernels_device):
          return scaled(x, 2.0) if x.device.type == kernels_device else 2 * x
    call: doubled(x, "cuda" if variant == "right" else "cpu")
    expect: {result: 2 * x}
