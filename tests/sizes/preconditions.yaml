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

  - name: gather_logprobs
    setup: |
      @triton.jit
      def ce(x, y, out, V, BLOCK: tl.constexpr):
          row, i = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
          z = tl.load(x + row * V + i, i < V, -float("inf")).to(tl.float32)
          m = tl.max(z)
          tl.store(out + row, tl.log(tl.sum(tl.exp(z - m))) + (m - tl.load(x + row * V + tl.load(y + row))))
      def token_logprobs(x, y):
          x = x.contiguous(); out = x.new_empty(len(x))
          ce[(len(x),)](x, y.contiguous(), out, x.shape[1], triton.next_power_of_2(x.shape[1]))
          return -out
    matrix: {B: 4, V: 64}
    tensors: {x: {shape: [B, V]}, y: {shape: [B], dtype: int64, values: "integers(0, V)"}}
    call: token_logprobs(x, y)
    expect: {result: "x.log_softmax(1).gather(1, y[:, None])[:, 0]"}
    waive:
      - check: [explore-sizes, explore-arguments, explore-values, explore-dtypes, explore-layouts, explore-far]
        reason: time

  - name: scatter_state_indices
    setup: |
      @triton.jit
      def up(x, state, idx, out, D, BLOCK: tl.constexpr):
          b, d = tl.program_id(0), tl.arange(0, BLOCK)
          p = state + tl.load(idx + b).to(tl.int64) * D + d
          s = 0.5 * tl.load(p, d < D) + tl.load(x + b * D + d, d < D)
          tl.store(p, s, d < D); tl.store(out + b * D + d, s, d < D)
      def f(x, state, idx):
          assert state.is_contiguous()
          x = x.contiguous(); out = torch.empty_like(x)
          up[(len(x),)](x, state, idx.contiguous(), out, x.shape[1], triton.next_power_of_2(x.shape[1]))
          return out
    matrix: {B: 4, S: 16, D: 16}
    tensors: {x: {shape: [B, D]}, state: {shape: [S, D], role: scratch, values: normal()}, idx: {shape: [B], dtype: int32, values: "torch.randperm(S)[:B]"}}
    call: f(x, state, idx)
    expect: {result: "0.5 * state[idx] + x"}
    waive:
      - check: [explore-arguments, explore-shapes, explore-values, explore-dtypes, explore-layouts, explore-far]
        reason: time

  - name: gqa_bare_kernel
    description: explored only where `H // HK` leaves no remainder
    kernel: |
      @triton.jit
      def dec(q, k, out, H, HK, T, D: tl.constexpr, BT: tl.constexpr):
          h, t, d = tl.program_id(0), tl.arange(0, BT), tl.arange(0, D)
          kk = tl.load(k + (h // (H // HK) * T + t[:, None]) * D + d, t[:, None] < T, 0.0)
          tl.store(out + h * T + t, tl.sum(kk.to(tl.float32) * tl.load(q + h * D + d), 1), t < T)
    matrix: {H: 4, HK: 2, T: 16, D: 16}
    tensors: {q: {shape: [H, D]}, k: {shape: [HK, T, D]}, out: {shape: [H, T]}}
    args: {BT: triton.next_power_of_2(T)}
    grid: [H]
    expect: {out: "torch.einsum('hd,htd->ht', q, k[torch.arange(H) * HK // H])"}
    waive:
      - check: [explore-arguments, explore-shapes, explore-values, explore-dtypes, explore-layouts, explore-far]
        reason: time

  - name: sorted_search
    kernel: |
      @triton.jit
      def samp(p, u, out, V, BLOCK: tl.constexpr):
          r, i = tl.program_id(0), tl.arange(0, BLOCK)
          c = tl.cumsum(tl.load(p + r * V + i, i < V, 0.0).to(tl.float32), 0)
          tl.store(out + r, tl.minimum(tl.sum(((c <= tl.load(u + r)) & (i < V)).to(tl.int32)), V - 1))
    matrix: {B: 4, V: 32}
    tensors: {p: {shape: [B, V], values: normal().softmax(1)}, u: {shape: [B], values: "uniform(0, 1)"}, out: {shape: [B], dtype: int64}}
    args: {BLOCK: triton.next_power_of_2(V)}
    grid: [B]
    expect: {out: "(p.cumsum(1) > u[:, None]).int().argmax(1)"}
    waive:
      - check: [explore-sizes, explore-arguments, explore-shapes, explore-dtypes, explore-layouts, explore-far]
        reason: time

  - name: written_out_lengths_in_pages
    description: explored only where W leaves room for the values of lens
    setup: |
      def ref(v, table, lens):
          return torch.stack([v[p].flatten(0, 1)[:n].sum(0) for p, n in zip(table, lens.tolist())])
    kernel: |
      @triton.jit
      def pg(v, table, lens, out, W, PAGE: tl.constexpr):
          b, s, d = tl.program_id(0), tl.arange(0, PAGE), tl.arange(0, 16)
          n = tl.load(lens + b); pages = tl.cdiv(n, PAGE)
          acc = tl.zeros([16], tl.float32)
          for i in range(pages):
              used = tl.where(i == pages - 1, n - i * PAGE, PAGE)
              acc += tl.sum(tl.load(v + (tl.load(table + b * W + i) * PAGE + s[:, None]) * 16 + d, s[:, None] < used, 0.0), 0)
          tl.store(out + b * 16 + d, acc)
    matrix: {B: 3, W: 4, PAGE: 8}
    tensors:
      lens: {shape: [B], dtype: int32, values: [5, 19, 30]}
      table: {shape: [B, W], dtype: int32, values: permutation()}
      v: {shape: [B * W, PAGE, 16]}
      out: {shape: [B, 16]}
    grid: [B]
    expect: {out: "ref(v, table, lens)"}
    waive:
      - check: [explore-arguments, explore-shapes, explore-values, explore-dtypes, explore-layouts, explore-far]
        reason: time
