specrun: 1
description: Each description is the check that catches the wrong kernel, then a pattern for the failure's first line.
defaults:
  matrix: {variant: [right, wrong]}
  setup: |
    RIGHT: tl.constexpr = tl.constexpr({{ variant == "right" }})

    @triton.jit
    def row(x):
        return tl.load(x + tl.program_id(0) * 64 + tl.arange(0, 64)).to(tl.float32)

    @triton.jit
    def put(out, values):
        tl.store(out + tl.program_id(0) * 64 + tl.arange(0, 64), values)

    @triton.jit
    def negate(x, out):
        put(out, -row(x))

    def negated(x):
        out = torch.empty_like(x)
        negate[(3,)](x, out)
        return out
  tensors:
    x: {shape: [3, 64]}
    out: {shape: [3, 64]}
  grid: [3]
tests:
  - name: softmax_without_its_maximum
    description: "large-values: NaN.*; with large values in x"
    dtypes: [float16, float32]
    kernel: |
      @triton.jit
      def softmax(x, out):
          powers = tl.exp(row(x) - (tl.max(row(x)) if RIGHT else 0))
          put(out, powers / tl.sum(powers))
    expect: {out: x.softmax(1)}

  - name: large_softmax_without_its_maximum
    description: "large-values: NaN.*; with large values in x"
    dtypes: [float32]
    kernel: |
      @triton.jit
      def softmax(x, out):
          i = tl.program_id(0) * 16384 + tl.arange(0, 16384)
          powers = tl.exp(tl.load(x + i) - (tl.max(tl.load(x + i)) if RIGHT else 0))
          tl.store(out + i, powers / tl.sum(powers))
    tensors: {x: {shape: [17, 16384]}, out: {shape: [17, 16384]}}
    grid: [17]
    expect: {out: x.softmax(1)}

  - name: tanh_gives_zero_where_it_overflows
    description: "large-values: with large values in x, and all rounding taken out"
    dtypes: [bfloat16]
    kernel: |
      @triton.jit
      def tanh(x, out):
          power = tl.exp(2 * row(x))
          put(out, tl.where(power < float("inf"), (power - 1) / (power + 1), 1 if RIGHT else 0))
    expect: {out: x.tanh()}

  - name: one_padded_zero_in_a_long_logsumexp
    description: "large-values: with large negative values in x, and all rounding taken out"
    dtypes: [bfloat16]
    setup: |
      PADDING: tl.constexpr = tl.constexpr({{ '-float("inf")' if variant == "right" else "0.0" }})
    kernel: |
      @triton.jit
      def logsumexp(x, out):
          top, total = -float("inf"), 0.0
          for start in range(0, 131071, 8192):
              i = start + tl.arange(0, 8192)
              values = tl.load(x + i, i < 131071, PADDING).to(tl.float32)
              higher = tl.maximum(top, tl.max(values))
              top, total = higher, total * tl.exp(top - higher) + tl.sum(tl.exp(values - higher))
          tl.store(out, top + tl.log(total))
    tensors: {x: {shape: [131071]}, out: {shape: []}}
    grid: [1]
    expect: {out: x.logsumexp(0)}

  - name: long_reduction_leaves_out_its_last_element
    description: "large-values: with large values at the ends of x"
    dtypes: [bfloat16]
    ops:
      maximum: {rows: 2, padding: -1e30, code: tl.max(values), ref: x.amax(1)}
      minimum: {rows: 2, padding: 1e30, code: tl.min(values), ref: x.amin(1)}
      minimum_of_one_row: {rows: 1, padding: 1e30, code: tl.min(values), ref: x.amin(1)}
    kernel: |
      @triton.jit
      def reduce(x, out):
          i = tl.arange(0, 8192)
          values = tl.load(x + tl.program_id(0) * 8192 + i, i < 8191 + RIGHT, {{ op.padding }}).to(tl.float32)
          tl.store(out + tl.program_id(0), {{ op.code }})
    tensors: {x: {shape: ["{{ op.rows }}", 8192]}, out: {shape: ["{{ op.rows }}"]}}
    grid: ["{{ op.rows }}"]
    expect: {out: "{{ op.ref }}"}

  - name: argmax_of_a_difference_leaves_out_its_tail
    description: "large-values: with large values at the ends of x, y"
    kernel: |
      @triton.jit
      def argmax(x, y, out):
          i = tl.arange(0, 8192)
          at, counts = tl.program_id(0) * 8192 + i, i < (8192 if RIGHT else 8190)
          tl.store(out + tl.program_id(0), tl.argmax(tl.load(x + at, counts, -1e30) - tl.load(y + at, counts, 0.0), 0))
    tensors: {x: {shape: [3, 8192]}, y: {shape: [3, 8192]}, out: {shape: [3], dtype: int64}}
    expect: {out: (x - y).argmax(1)}

  - name: maximum_starts_at_zero
    description: "large-values: with large negative values in x"
    kernel: |
      @triton.jit
      def softmax(x, out):
          powers = tl.exp(row(x) - tl.maximum(tl.max(row(x)), -float("inf") if RIGHT else 0))
          put(out, powers / tl.sum(powers))
    expect: {out: x.softmax(1)}

  - name: softplus_branch
    description: "large-values: are wrong.*; with large values in x"
    dtypes: [float16, float32]
    kernel: |
      @triton.jit
      def softplus(x, out):
          put(out, tl.where(row(x) > 20, row(x) if RIGHT else 20, tl.log(1 + tl.exp(row(x)))))
    expect: {out: torch.nn.functional.softplus(x)}
    tolerance: {rtol: 1e-2, atol: 1e-2}

  - name: gradient_overflows
    description: "large-values: ^x.grad: .*NaN.*; with large values in x"
    setup: |
      @triton.jit
      def forward(x, out):
          put(out, tl.sigmoid(row(x)))

      @triton.jit
      def backward(x, dy, dx):
          power = tl.exp(-tl.abs(row(x)) if RIGHT else -row(x))
          put(dx, row(dy) * power / (1 + power) / (1 + power))

      class Sigmoid(torch.autograd.Function):
          @staticmethod
          def forward(ctx, x):
              ctx.save_for_backward(x)
              forward[(3,)](x, out := torch.empty_like(x))
              return out

          @staticmethod
          def backward(ctx, dy):
              backward[(3,)](*ctx.saved_tensors, dy.contiguous(), dx := torch.empty(3, 64, device=dy.device))
              return dx
    tensors: {x: {grad: true}, out: null}
    grid: null
    call: Sigmoid.apply(x)
    expect: {result: x.sigmoid()}

  - name: eps_outside_the_root
    description: "small-values: with small values in x"
    dtypes: [float16, float32]
    kernel: |
      @triton.jit
      def norm(x, w, out):
          mean = tl.sum(row(x) * row(x)) / 64
          put(out, row(x) * row(w) / (tl.sqrt(mean + 1e-6) if RIGHT else tl.sqrt(mean) + 1e-6))
    tensors: {w: {shape: [3, 64]}}
    expect: {out: "torch.nn.functional.rms_norm(x, [64], eps=1e-6) * w"}

  - name: eps_outside_the_root_of_a_sum
    description: "small-values: with small values in x, residual"
    dtypes: [float16, float32]
    kernel: |
      @triton.jit
      def norm(x, residual, out):
          both = row(x) + row(residual)
          mean = tl.sum(both * both) / 64
          put(out, both / (tl.sqrt(mean + 1e-6) if RIGHT else tl.sqrt(mean) + 1e-6))
    tensors: {residual: {shape: [3, 64]}}
    expect: {out: "torch.nn.functional.rms_norm(x + residual, [64], eps=1e-6)"}

  - name: padding_wins_the_minimum
    description: "one-sign: with only positive values in x"
    kernel: |
      @triton.jit
      def least(x, out):
          i = tl.arange(0, 128)
          tl.store(out, tl.min(tl.load(x + i, mask=i < 100, other=float("inf") if RIGHT else 0)))
    tensors: {x: {shape: [100]}, out: {shape: []}}
    grid: [1]
    expect: {out: x.min()}

  - name: padding_wins_in_a_long_sum_of_maxima
    description: "one-sign: with only negative values in x, divided by \\d+ for the results to fit"
    dtypes: [float16]
    kernel: |
      @triton.jit
      def pooled(x, out):
          rows, i = tl.arange(0, 16384)[:, None], tl.arange(0, 32)[None, :]
          values = tl.load(x + rows * 28 + i, mask=i < 28, other=-float("inf") if RIGHT else 0)
          tl.store(out, tl.sum(tl.max(values, 1).to(tl.float32)))
    tensors: {x: {shape: [16384, 28]}, out: {shape: []}}
    grid: [1]
    expect: {out: x.amax(1).sum()}
    waive: {check: large-values, reason: its negative values would show the padding first}

  - name: stale_sum_near_the_largest_float16
    description: "second-call: in a second call"
    dtypes: [float16]
    kernel: |
      @triton.jit
      def energy(x, out):
          values = tl.load(x + tl.arange(0, 256)).to(tl.float32)
          tl.store(out, 128 * tl.sum(values * values))

      kept = {}

      def cached(x):
          energy[(1,)](x, out := x.new_empty(()))
          return kept.setdefault(len(kept) if RIGHT else x.data_ptr(), out).clone()
    tensors: {x: {shape: [256], values: normal()}, out: null}
    grid: null
    call: cached(x)
    expect: {result: 128 * x.square().sum()}

  - name: scale_of_zero
    description: "zero-rows: NaN.*; with rows of zeros in x"
    kernel: |
      @triton.jit
      def scaled(x, out):
          put(out, row(x) / tl.maximum(tl.max(tl.abs(row(x))), 1e-10 if RIGHT else 0))
    expect: {out: "x / x.abs().amax(1, keepdim=True).clamp_min(1e-10)"}

  - name: wrapper_divides_by_zero
    description: "zero-rows: ZeroDivisionError.*; with only zeros in x"
    tensors: {out: null}
    grid: null
    call: negated(x) * (1 / max(float(x.abs().max()), 1e-10 if variant == "right" else 0))
    expect: {result: -x / x.abs().max().clamp_min(1e-10)}

  - name: slots_past_each_length
    description: "unused-elements: with NaN in the elements of x that no output depends on"
    kernel: |
      @triton.jit
      def total(x, lengths, out):
          inside = tl.arange(0, 64) < tl.load(lengths + tl.program_id(0))
          tl.store(out + tl.program_id(0), tl.sum(tl.where(inside, row(x), 0) if RIGHT else row(x) * inside))
    tensors: {lengths: {shape: [3], dtype: int32, values: [64, 7, 30]}, out: {shape: [3]}}
    expect: {out: "torch.stack([row[:length].sum() for row, length in zip(x, lengths)])"}

  - name: one_slot_past_the_length
    description: "unused-elements: with NaN in the elements of x that no output depends on"
    kernel: |
      @triton.jit
      def total(x, out, length):
          inside = tl.arange(0, 64) < length
          tl.store(out + tl.program_id(0), tl.sum(tl.where(inside, row(x), 0) if RIGHT else row(x) * inside))
    tensors: {out: {shape: [3]}}
    args: {length: 63}
    expect: {out: "x[:, :length].sum(1)"}

  - name: slots_under_weights_made_of_zeros
    description: "unused-elements: with NaN in the elements of x that no output depends on"
    kernel: |
      @triton.jit
      def total(x, out):
          inside = tl.arange(0, 64) < 41
          tl.store(out + tl.program_id(0), tl.sum(tl.where(inside, row(x), 0) if RIGHT else row(x) * inside))
    tensors: {out: {shape: [3]}}
    expect: {out: "x @ x.new_zeros(64).index_fill_(0, torch.arange(41, device=x.device), 1)"}

  - name: slots_past_a_numpy_reference
    description: "unused-elements: with NaN in the elements of x that no output depends on"
    kernel: |
      @triton.jit
      def total(x, out):
          inside = tl.arange(0, 64) < 41
          tl.store(out + tl.program_id(0), tl.sum(tl.where(inside, row(x), 0) if RIGHT else row(x) * inside))
    tensors: {out: {shape: [3]}}
    expect: {out: "x.cpu().numpy()[:, :41].sum(1)"}

  - name: cached_by_address
    description: "second-call: with other values, in a second call"
    setup: |
      kept = {}

      def cached(x):
          return kept.setdefault(len(kept) if RIGHT else x.data_ptr(), negated(x)).clone()
    tensors: {x: {values: normal()}, out: null}
    grid: null
    call: cached(x)
    expect: {result: -x}

  - name: workspace_left_dirty
    description: "second-call: with other values, in a second call"
    setup: |
      @triton.jit
      def add_up(x, total):
          tl.atomic_add(total + tl.arange(0, 64), row(x))

      workspace = torch.zeros(64, device=device)

      def column_sums(x):
          if RIGHT:
              workspace.zero_()
          add_up[(3,)](x, workspace)
          return workspace.clone()
    tensors: {out: null}
    grid: null
    call: column_sums(x)
    expect: {result: x.sum(0)}
    waive: {check: extremes, reason: on a GPU its reruns would meet the dirt first}

  - name: running_product_that_overflows_on_the_way
    description: "large-values: wrong.*; with large values in x"
    kernel: |
      @triton.jit
      def cumprod(x, out):
          rows, product = (tl.program_id(0) * 4096 + tl.arange(0, 4096)) * 32, tl.full([4096], 1, tl.float32)
          for i in range(32):
              factor = tl.load(x + rows + i)
              product *= factor if RIGHT else tl.clamp(factor, -50, 50)
              tl.store(out + rows + i, product)
    tensors: {x: {shape: [32768, 32]}, out: {shape: [32768, 32]}}
    grid: [8]
    expect: {out: x.cumprod(1)}
