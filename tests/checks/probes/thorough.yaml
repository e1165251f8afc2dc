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
  - name: variance_in_one_pass
    description: "large-mean: with a large mean in x"
    dtypes: [float16, float32, float64]
    kernel: |
      @triton.jit
      def variance(x, out):
          v = tl.load(x + tl.program_id(0) * 64 + tl.arange(0, 64)) + tl.zeros([64], tl.float32)
          mean = tl.sum(v) / 64
          spread = tl.sum((v - mean) * (v - mean)) / 64 if RIGHT else tl.sum(v * v) / 64 - mean * mean
          tl.store(out + tl.program_id(0), spread)
    tensors: {out: {shape: [3]}}
    expect: {out: "x.var(1, correction=0)"}

  - name: wrong_eps_hides_in_16_bits
    description: "logic: with all rounding taken out"
    dtypes: [float16]
    kernel: |
      @triton.jit
      def norm(x, out):
          put(out, row(x) * tl.rsqrt(tl.sum(row(x) * row(x)) / 64 + (1e-5 if RIGHT else 1e-3)))
    tensors: {x: {values: normal()}}
    expect: {out: "torch.nn.functional.rms_norm(x, [64], eps=1e-5)"}

  - name: argmax_adds_up_its_ties
    description: "ties: with ties in x"
    kernel: |
      @triton.jit
      def best(x, out):
          is_top, i = row(x) == tl.max(row(x)), tl.arange(0, 64)
          tl.store(out + tl.program_id(0), tl.min(tl.where(is_top, i, 64)) if RIGHT else tl.sum(i * is_top))
    tensors: {out: {shape: [3], dtype: int32}}
    expect: {out: x.argmax(1)}

  - name: integers_through_float32
    description: "large-integers: with integers that float32 cannot hold in x"
    kernel: |
      @triton.jit
      def parity(x, out):
          v = tl.load(x + tl.arange(0, 4))
          middling = (v > 1000) & (v < 2**30)
          tl.store(out + tl.arange(0, 4), (v if RIGHT else tl.where(middling, v.to(tl.float32).to(tl.int32), v)) & 1)
    tensors: {x: {shape: [4], dtype: int32}, out: {shape: [4], dtype: int32}}
    grid: [1]
    expect: {out: x & 1}

  - name: first_block_masked
    description: "infinities: NaN.*; with -inf in x"
    kernel: |
      @triton.jit
      def logsumexp(x, out):
          top, total = -float("inf"), 0.0
          for start in tl.static_range(0, 64, 16):
              v = tl.load(x + start + tl.arange(0, 16))
              grown = tl.maximum(top, tl.max(v))
              shift = tl.where(tl.abs(grown) == float("inf"), 0, grown) if RIGHT else grown
              total, top = total * tl.exp(top - shift) + tl.sum(tl.exp(v - shift)), grown
          tl.store(out, tl.where(top == float("inf"), top, top + tl.log(total)))
    tensors: {x: {shape: [64]}, out: {shape: []}}
    grid: [1]
    expect: {out: x.logsumexp(0)}

  - name: relu_drops_nan
    description: "nan-values: finite where nan is right.*; with NaN in x"
    kernel: |
      @triton.jit
      def relu(x, out):
          put(out, tl.where(row(x) < 0, 0, row(x)) if RIGHT else tl.where(row(x) > 0, row(x), 0))
    expect: {out: x.relu()}

  - name: ignores_strides
    description: "layouts: with x transposed"
    tensors: {out: null}
    grid: null
    call: negated(x.contiguous() if variant == "right" else x.as_strided((3, 64), (64, 1)))
    expect: {result: -x}

  - name: loaded_row_times_stride
    description: "layouts: with most rows of x beyond element 2"
    setup: |
      @triton.jit
      def pick(x, rows, out, stride):
          at = tl.load(rows + tl.program_id(0))
          put(out, tl.load(x + (at.to(tl.int64) if RIGHT else at) * stride + tl.arange(0, 64)))

      def picked(x, rows):
          x = x if x.stride(1) == 1 else x.contiguous()
          pick[(2,)](x, rows.contiguous(), out := x.new_empty(2, 64), x.stride(0))
          return out
    tensors: {x: {shape: [10, 64], dtype: int8}, rows: {shape: [2], dtype: int32, values: [5, 1]}, out: null}
    grid: null
    call: picked(x, rows)
    expect: {result: "x[rows]"}

  - name: cotangent_with_a_stride_of_zero
    description: "layouts: with the cotangent expanded"
    setup: &negation |
      class Negation(torch.autograd.Function):
          @staticmethod
          def forward(ctx, x, backward):
              ctx.backward_pass = backward
              return negated(x.contiguous())

          @staticmethod
          def backward(ctx, dy):
              return ctx.backward_pass(dy), None

      def trusts_a_stride_of_zero(dy):
          if RIGHT or dy.stride(0) or not dy.stride(1):
              return negated(dy.contiguous())
          negate[(3,)](dy, dx := torch.empty(3, 64, device=dy.device))
          return dx

      def works_in_place(dy):
          dy = dy.contiguous()
          negate[(3,)](dy, dx := torch.empty_like(dy) if RIGHT else dy)
          return dx
    tensors: {x: {grad: true, layout: contiguous}, out: null}
    grid: null
    call: Negation.apply(x, trusts_a_stride_of_zero)
    expect: {result: -x}

  - name: overwrites_its_cotangent
    description: "cotangents: ^the cotangent of result: .* overwritten by the backward pass"
    setup: *negation
    tensors: {x: {grad: true, layout: contiguous}, out: null}
    grid: null
    call: Negation.apply(x, works_in_place)
    expect: {result: -x}

  - name: returns_its_buffer
    description: "earlier-results: ^the earlier result: .* overwritten.*in a second call"
    setup: |
      buffer = torch.zeros(3, 64, device=device)

      def into_a_buffer(x):
          negate[(3,)](x, buffer)
          return buffer.clone() if RIGHT else buffer
    tensors: {x: {layout: contiguous}, out: null}
    grid: null
    call: into_a_buffer(x)
    expect: {result: -x}

  - name: pointer_and_lanes_in_one_statement
    description: "nan-values: finite where nan is right.*; with NaN in x"
    kernel: |
      @triton.jit
      def gathered_relu(x, order, out):
          start, i = x + tl.program_id(0) * 64, tl.arange(0, 64)
          v = tl.load(start + tl.load(order + i))
          put(out, tl.where(v < 0, 0, v) if RIGHT else tl.where(v > 0, v, 0))
    tensors: {order: {shape: [64], dtype: int64, values: "torch.arange(63, -1, -1)"}}
    expect: {out: "x[:, order].relu()"}

  - name: pointer_and_lanes_in_one_statement_with_infinities
    description: "infinities: NaN.*; with -inf in x"
    kernel: |
      @triton.jit
      def gathered_exp(x, order, out):
          start, i = x + tl.program_id(0) * 64, tl.arange(0, 64)
          v = tl.load(start + tl.load(order + i))
          put(out, tl.exp(v if RIGHT else tl.where(v == -float("inf"), v - v, v)))
    tensors: {order: {shape: [64], dtype: int64, values: "torch.arange(63, -1, -1)"}}
    expect: {out: "x[:, order].exp()"}
