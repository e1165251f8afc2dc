specrun: 1
description: A GPU passes each right case and fails each wrong one, and so must the interpreter.
defaults:
  matrix:
    variant: [right, wrong]
  setup: |
    RIGHT = {{ variant == "right" }}

    @triton.jit
    def copy_kernel(x, out, n):
        i = tl.arange(0, 8)
        tl.store(out + i, tl.load(x + i))

    def copied(x, n=8, grid=(1,), **options):
        out = torch.empty_like(x)
        copy_kernel[grid](x, out, n, **options)
        return out
  tensors:
    x: {shape: [8]}
tests:
  - name: loop_index
    matrix: {loop: [range, tl.range]}
    kernel: |
      @triton.jit
      def signs(x, out):
          for i in {{ loop }}(8):
              tl.store(out + i.to(tl.int64), (i - 4) % 3)
    tensors: {out: {shape: [8], dtype: int32}}
    expect: {out: "(torch.arange(8) - 4).{{ 'fmod' if variant == 'right' else 'remainder' }}(3).int()"}
  - name: loop_index_overflows
    description: A loop counts in the widest type of its bounds.
    kernel: |
      @triton.jit
      def far(x, out, n{{ ": tl.int64" if variant == "right" else "" }}):
          for i in range(n):
              tl.store(out + i, i * 1073741824)
    args: {n: 4}
    tensors: {out: {shape: [4], dtype: int64}}
    expect: {out: torch.arange(4) * 2**30}
  - name: counts_down
    kernel: |
      @triton.jit
      def backwards(x, out, step{{ ": tl.constexpr" if variant == "right" else "" }}):
          for i in range(7, -1, step):
              tl.store(out + i, tl.load(x + i))
    args: {step: -1}
    tensors: {out: {shape: [8]}}
    expect: {out: x}
  - name: float32
    matrix: {where: [default, argument, assignment]}
    dtypes: [float64]
    kernel: |
      {% set kind = ": tl.constexpr" if variant == "right" else "" %}
      @triton.jit
      def scale(x, out, pair{{ kind }}, factor{{ kind }}=0.1):
          i = tl.arange(0, 8)
          local{{ kind }} = (0.1, 0.2)
          tl.store(out + i, tl.load(x + i) * {{ {"default": "factor", "argument": "pair[0]", "assignment": "local[0]"}[where] }})
    args: {pair: "(0.1, 0.2)"}
    tensors: {out: {shape: [8]}}
    expect: {out: x * 0.1}

  - name: refused
    matrix:
      what:
        foreign_option: "{} if RIGHT else dict(no_such_option=2)"
        warps: dict(num_warps=2 if RIGHT else 3)
        numpy_integer: dict(n=8 if RIGHT else np.int64(8))
        float_grid: "dict(grid=lambda meta: (meta['n'] // 8 if RIGHT else meta['n'] / 8,))"
        tall_grid: dict(grid=(1, 2 if RIGHT else 65536))
    call: |
      copied(x, **({{ what }}))
    expect: {result: x}
  - name: refused_kernel
    kernel: |
      copy = triton.jit(copy_kernel.fn)
    args: {n: 8}
    options: {num_warps: 2 if RIGHT else 3}
    tensors: {out: {shape: [8]}}
    expect: {out: x}
  - name: refused_descriptor
    description: The right ones have an allocator, or do not use the descriptor. It takes sm_90 or later.
    matrix: {how: [allocator, unused]}
    kernel: |
      @triton.jit
      def described(x, out, USED: tl.constexpr = True):
          source, i = tl.make_tensor_descriptor(x, [8], [1], [8]), tl.arange(0, 8)
          if USED:
              tl.store(out + i, source.load([0]))
          else:
              tl.store(out + i, tl.load(x + i))
      {% if how == "allocator" and variant == "right" %}
      triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device=device))
      {% endif %}
    call: described[(1,)](x, out, not (RIGHT and how == "unused"))
    tensors: {out: {shape: [8], role: out}}
    expect: {out: x}

  - name: configs_differ_only_in
    matrix: {what: [hook, closure]}
    setup: |
      import copy

      def filling(value):
          return lambda args: args["out"].fill_(value)

      last = filling(0) if RIGHT else {{ "None" if what == "hook" else "filling(1)" }}
      configs = [triton.Config({}, pre_hook=filling(0)), triton.Config({}, pre_hook=last)]
    kernel: |
      @triton.autotune(configs, [], prune_configs_by={"early_config_prune": lambda found, *_, **__: list(map(copy.copy, found))})
      @triton.jit
      def add(x, out):
          i = tl.arange(0, 8)
          tl.store(out + i, tl.load(out + i) + tl.load(x + i))
    tensors: {out: {shape: [8]}}
    expect: {out: x}
  - name: lone_config_is_not_pruned
    setup: |
      second = triton.Config({"n": 8 if RIGHT else 7})
      tuned = triton.autotune([triton.Config({"n": 8}, num_warps=2), second], [])(copy_kernel)
      lone = triton.autotune([triton.Config({})], [], prune_configs_by={"early_config_prune": lambda *_, **__: 1 / 0})

      def twice(x):
          middle, out = torch.empty_like(x), torch.empty_like(x)
          tuned[(1,)](x, middle)
          lone(copy_kernel)[(1,)](middle, out, 8)
          return out * (tuned.best_config.kwargs["n"] == 8)
    call: twice(x)
    expect: {result: x}
  - name: config_refused_while_debugging
    setup: triton.knobs.compilation.front_end_debugging = True
    kernel: |
      @triton.autotune([triton.Config({"N": 4}), triton.Config({"N": {{ 8 if variant == "right" else 2 }} })], [])
      @triton.jit
      def copy(x, out, N: tl.constexpr):
          tl.static_assert(N == 8)
          tl.store(out + tl.arange(0, N), tl.load(x + tl.arange(0, N)))
    tensors: {out: {shape: [8]}}
    expect: {out: x}

  - name: through_a_handle
    setup: |
      def by_handle(x):
          out = torch.zeros_like(x)
          copy_kernel.warmup(x, out, 8, grid=(1,))[(1, 1, 1)](x if RIGHT else -x, out, 8)
          return out
    call: by_handle(x)
    expect: {result: x}
  - name: beside_torch_cond
    call: "copied(torch.cond(torch.tensor(RIGHT), lambda v: v.clone(), lambda v: -v, (x,)))"
    expect: {result: x}
  - name: in_a_cuda_graph
    skip: {when: target == "interpreter", reason: needs a GPU}
    setup: |
      def replayed(x):
          copied(x)
          with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
              out = copied(x if RIGHT else -x)
          graph.replay()
          return out.clone()
    call: replayed(x)
    expect: {result: x}
