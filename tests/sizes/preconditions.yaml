specrun: 1
description: >-
  Right kernels that fail on a neighbour, which their spec rules out. The description is what the report then says.
defaults:
  waive: {check: [explore-values, explore-dtypes, explore-layouts, explore-far], reason: time}
tests:
  - name: no_mask
    description: explored only with N in whole blocks, since no mask bounds it
    kernel: |
      @triton.jit
      def double(x, out):
          i = tl.program_id(0) * 64 + tl.arange(0, 64)
          tl.store(out + i, 2 * tl.load(x + i))
    matrix: {N: 64}
    tensors: {x: {shape: [N]}, out: {shape: [N]}}
    grid: ["triton.cdiv(N, 64)"]
    expect: {out: 2 * x}

  - name: one_block
    description: explored only with N within the blocks that the launch gives it
    kernel: |
      @triton.jit
      def total(x, out, N, BLOCK: tl.constexpr):
          i = tl.arange(0, BLOCK)
          tl.store(out, tl.sum(tl.load(x + i, i < N, 0.0)))
    matrix: {N: 10}
    tensors: {x: {shape: [N]}, out: {shape: []}}
    args: {BLOCK: 16}
    expect: {out: x.sum()}

  - name: grid_rounds_down
    description: explored only where `N // 32` leaves no remainder
    kernel: |
      @triton.jit
      def double(x, out, N):
          i = tl.program_id(0) * 32 + tl.arange(0, 32)
          tl.store(out + i, 2 * tl.load(x + i, i < N), i < N)
    matrix: {N: 32}
    tensors: {x: {shape: [N]}, out: {shape: [N]}}
    grid: [N // 32]
    expect: {out: 2 * x}

  - name: flag_that_the_reference_ignores
    description: explored only at the listed NEGATE, which the reference does not read
    kernel: |
      @triton.jit
      def copy(x, out, NEGATE: tl.constexpr):
          i = tl.arange(0, 16)
          tl.store(out + i, tl.load(x + i) * (-1 if NEGATE else 1))
    matrix: {NEGATE: true}
    tensors: {x: {shape: [16]}, out: {shape: [16]}}
    expect: {out: -x}

  - name: loop_lets_a_longer_input_through
    setup: |
      @triton.jit
      def add_kernel(x, y, out, n):
          i = tl.program_id(0) * 16 + tl.arange(0, 16)
          tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)

      def add(x, y):
          out = torch.empty_like(x)
          add_kernel[(triton.cdiv(len(x), 16),)](x, y, out, len(x))
          return out
    matrix: {N: 8}
    tensors: {x: {shape: [N]}, y: {shape: [N]}}
    call: add(x, y)
    expect: {result: "torch.stack([a + b for a, b in zip(x, y)])"}
    waive: {check: [explore-sizes, explore-values, explore-dtypes, explore-layouts], reason: time}

  - name: torch_wraps_an_index
    kernel: |
      @triton.jit
      def gather(table, index, out):
          i = tl.arange(0, 8)
          row = tl.load(index + i)
          tl.store(out + i, tl.load(table + row, row >= 0, 0.0))
    tensors:
      table: {shape: [10], values: "uniform(1, 2)"}
      index: {shape: [8], dtype: int64, values: "integers(0, 10)"}
      out: {shape: [8]}
    expect: {out: "table[index]"}
    waive: {check: [explore-dtypes], reason: time}

  - name: two_sizes_that_torch_broadcasts
    setup: |
      @triton.jit
      def multiply_kernel(x, y, out, n, m):
          i = tl.arange(0, 16)
          tl.store(out + i, tl.load(x + i, i < n) * tl.load(y + i, i < m), i < n)

      def multiply(x, y):
          multiply_kernel[(1,)](x, y, out := torch.empty_like(x), len(x), len(y))
          return out
    matrix: {N: 8, M: 8}
    tensors: {x: {shape: [N]}, y: {shape: [M]}}
    call: multiply(x, y)
    expect: {result: x * y}

  - name: vary_and_skip_say_where_it_holds
    setup: |
      @triton.jit
      def double_kernel(x, out):
          i = tl.program_id(0) * 16 + tl.arange(0, 16)
          tl.store(out + i, 2 * tl.load(x + i))

      def double(x, negate):
          out = torch.empty_like(x)
          double_kernel[(triton.cdiv(len(x), 16),)](x, out)
          return out
    matrix: {N: 16, negate: false}
    vary: {N: {range: [16, 32], step: 16}}
    skip: {when: negate, reason: not written yet}
    tensors: {x: {shape: [N]}}
    call: double(x, negate)
    expect: {result: -2 * x if negate else 2 * x}
