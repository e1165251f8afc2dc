specrun: 1
defaults:
  setup: |
    def tuned(count):
        return triton.autotune([triton.Config({"C": number + 1}) for number in range(count)], key=[])

    @triton.jit
    def step(x, out, IS_WRONG: tl.constexpr):
        i = tl.arange(0, 8)
        if not IS_WRONG:
            tl.store(out + i, tl.load(x + i) + 1)

    @tuned(3)
    @triton.jit
    def first(x, out, BAD: tl.constexpr, C: tl.constexpr):
        step(x, out, C == BAD)

    @tuned(4)
    @triton.jit
    def second(x, out, BAD: tl.constexpr, C: tl.constexpr):
        step(x, out, C == BAD)

    @tuned(2)
    @triton.jit
    def third(x, out, BAD: tl.constexpr, C: tl.constexpr):
        step(x, out, C == BAD)

    @tuned(3)
    @triton.jit
    def spoils(x, out, BAD: tl.constexpr, C: tl.constexpr):
        step(x, out, False)
        if C == BAD:
            tl.store(out + 8, 0.0)

    def launch(kernel, x, bad=0):
        out = torch.empty_like(x)
        kernel[(1,)](x, out, bad)
        return out

    def chosen(kernel):
        return kernel.best_config.kwargs["C"]

    def chain(x, *bad):
        for kernel, number in zip((first, second, third), bad):
            x = launch(kernel, x, number)
        return x
  tensors: {x: {shape: [8]}}
  expect: {result: x + 3}
tests:
  - name: right
    setup: |
      def logged(x):
          x = chain(x, 0, 0, 0)
          if second.cache:  # it has really run
              with open("runs.txt", "a") as log:
                  print(*map(chosen, (first, second, third)), file=log)
          return x
    call: logged(x)

  - name: one_is_wrong
    matrix: {bad: {first-3: [3, 0, 0], second-2: [0, 2, 0], second-4: [0, 4, 0], second-1: [0, 1, 0], third-1: [0, 0, 1]}}
    call: chain(x, *bad)

  - name: wrong_while_tuning
    call: launch(spoils, launch(second, launch(first, x)), 2)

  - name: wrong_together
    setup: |
      def together(x):
          x = launch(second, launch(first, x))
          return launch(third, x, 2 if chosen(first) == 2 else 0)
    call: together(x)

  - name: reached_under_one_config
    setup: |
      def detour(x):
          x = launch(first, x)
          return launch(second, x, 3) + 1 if chosen(first) == 1 else x + 2
    call: detour(x)

  - name: crashes
    setup: |
      import os
      def crash(arguments):
          if second.cache and len(second.configs) == 1:
              os.abort()
      second.configs[1].pre_hook = crash
    call: chain(x, 0, 0, 0)

  - name: held_to_the_wrong_one
    config: config 2 of second (C=2 num_warps=4 num_stages=3)
    call: chain(x, 0, 2, 0)

  - name: held_to_a_right_one
    config: config 3 of second (C=3 num_warps=4 num_stages=3)
    call: chain(x, 0, 2, 0)
