specrun: 1
defaults:
  matrix:
    variant: [right, wrong]
  setup: |
    def configs(*blocks):
        return [triton.Config({"BLOCK": block}) for block in blocks]

    def grid(meta):
        return (triton.cdiv(meta["count"], meta["BLOCK"]),)
  tensors:
    x: {shape: [96]}
  args: {count: 96}
tests:
  - name: in_place_without_restore
    description: "only on the first, cold call"
    kernel: |
      @triton.autotune(configs(32, 64), key=["count"], restore_value={{ ["x"] if variant == "right" else None }})
      @triton.jit
      def negate(x, count, BLOCK: tl.constexpr):
          i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
          tl.store(x + i, -tl.load(x + i, mask=i < count), mask=i < count)
    tensors:
      x: {values: normal()}
    grid: grid
    expect: {x: -x}

  - name: one_config_needs_a_mask
    description: "out of bounds, past its end; under autotune config 3 of double \\(BLOCK=64 "
    kernel: |
      @triton.autotune(configs(16, 32, 64), key=["count"])
      @triton.heuristics({"EVEN": lambda args: args["count"] % {{ 'args["BLOCK"]' if variant == "right" else 32 }} == 0})
      @triton.jit
      def double(x, out, count, BLOCK: tl.constexpr, EVEN: tl.constexpr):
          i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
          values = 2 * tl.load(x + i, mask=i < count)
          if EVEN:
              tl.store(out + i, values)
          else:
              tl.store(out + i, values, mask=i < count)
    tensors:
      out: {shape: [96]}
    grid: grid
    expect: {out: 2 * x}

  - name: pruned_and_refused_configs_are_left_alone
    description: "never written.*under autotune config 3 of copy \\(BLOCK=64 "
    kernel: |
      def prune(configs, arguments, **named):
          return [each for each in configs if arguments["count"] >= {{ 'each.kwargs["BLOCK"] * 2' if variant == "right" else 0 }}]

      @triton.autotune(configs(8, 32, 64), key=["count"], prune_configs_by={"early_config_prune": prune})
      @triton.jit
      def copy(x, out, count, BLOCK: tl.constexpr):
          tl.static_assert(BLOCK >= 16)
          i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
          tl.store(out + i, tl.load(x + i))
    tensors:
      out: {shape: [96]}
    grid: "lambda meta: (count // meta['BLOCK'],)"
    expect: {out: x}

  - name: second_tuned_kernel_of_a_call
    description: "^result: .*; under autotune config 2 of second \\(BLOCK=64 "
    setup: |
      @triton.autotune(configs(32, 64), key=[])
      @triton.jit
      def first(x, out, count, BLOCK: tl.constexpr):
          i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
          tl.store(out + i, tl.load(x + i, mask=i < count) + 1, mask=i < count)

      @triton.autotune(configs(32, 64), key=[])
      @triton.jit
      def second(x, out, count, BLOCK: tl.constexpr):
          i = tl.program_id(0) * {{ "BLOCK" if variant == "right" else 32 }} + tl.arange(0, {{ "BLOCK" if variant == "right" else 32 }})
          tl.store(out + i, tl.load(x + i, mask=i < count) * 2, mask=i < count)

      def both(x):
          middle, out = torch.empty_like(x), torch.empty_like(x)
          first[grid](x, middle, len(x))
          second[grid](middle, out, len(x))
          return out
    call: both(x)
    expect: {result: 2 * (x + 1)}
