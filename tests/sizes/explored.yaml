specrun: 1
description: >-
  Each wrong kernel passes on the listed inputs. Its description is a regex for the inputs that exploring finds.
  The waivers leave each search only the kind of step that it needs, which keeps the test short.
defaults:
  matrix:
    variant: [right, wrong]
tests:
  - name: smoothing_ignores_ignored
    description: smoothing=0.25, -100 in (some|a row) of y
    setup: |
      import torch.nn.functional as F
      @triton.jit
      def ce(X, Y, L, V, smoothing, ignore_index, BLOCK: tl.constexpr):
          r = tl.program_id(0).to(tl.int64)
          Y += r
          y = tl.load(Y)
          c = tl.arange(0, BLOCK)
          x = tl.load(X + r * V + c, mask=c < V, other=-float("inf")).to(tl.float32)
          m = tl.max(x, 0)
          lse = m + tl.log(tl.sum(tl.exp(x - m), 0))
          smooth = smoothing * (lse - tl.sum(tl.where(c < V, x, 0.0), 0) / V)
          loss = (1 - smoothing) * (lse - tl.sum(tl.where(c == y, x, 0.0), 0))
          {% if variant == "right" %}
          tl.store(L + r, tl.where(y == ignore_index, 0.0, loss + smooth))
          {% else %}
          tl.store(L + r, tl.where(y == ignore_index, 0.0, loss) + smooth)
          {% endif %}
      def loss(x, y, smoothing=0.0, ignore_index=-100):
          out = torch.empty(len(x), device=x.device)
          ce[(len(x),)](x.contiguous(), y.contiguous(), out, x.shape[1], smoothing, ignore_index, triton.next_power_of_2(x.shape[1]))
          return out
    matrix: {B: 8, V: 64, smoothing: 0.0}
    tensors:
      x: {shape: [B, V]}
      y: {shape: [B], dtype: int64, values: "integers(0, V)"}
    call: loss(x, y, smoothing)
    expect: {result: "F.cross_entropy(x, y, reduction='none', label_smoothing=smoothing)"}
    waive:
      - check: [explore-sizes, explore-shapes, explore-dtypes, explore-layouts, explore-far]
        reason: time

  - name: alpha_dropped_in_args
    description: alpha=0.75
    kernel: |
      @triton.jit
      def sub(a_ptr, b_ptr, o_ptr, alpha, n, BLOCK_SIZE: tl.constexpr):
          i = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
          a, b = tl.load(a_ptr + i, mask=i < n), tl.load(b_ptr + i, mask=i < n)
          tl.store(o_ptr + i, {{ "a - alpha * b" if variant == "right" else "alpha * (a - b)" }}, mask=i < n)
    shapes: [[1024]]
    tensors: {a: {}, b: {}, o: {}}
    args: {a_ptr: a, b_ptr: b, o_ptr: o, alpha: 1.0, n: a.numel(), BLOCK_SIZE: 256}
    grid: ["triton.cdiv(n, BLOCK_SIZE)"]
    expect: {o: "torch.sub(a, b, alpha=alpha)"}
    waive:
      - check: [explore-sizes, explore-shapes, explore-values, explore-dtypes, explore-layouts, explore-far]
        reason: time

  - name: default_keyword_not_passed_on
    description: offset=0.25
    setup: |
      @triton.jit
      def norm(x, w, out, N, eps, offset, BLOCK: tl.constexpr):
          i = tl.arange(0, BLOCK)
          v = tl.load(x + tl.program_id(0) * N + i, i < N, 0.0).to(tl.float32)
          v = v * tl.rsqrt(tl.sum(v * v) / N + eps)
          tl.store(out + tl.program_id(0) * N + i, v * (tl.load(w + i, i < N) + offset), i < N)
      def rms(x, w, eps=1e-6, offset=0.0):
          x = x.contiguous()
          out = torch.empty_like(x)
          norm[(len(x),)](x, w.contiguous(), out, x.shape[1], eps, {{ "offset" if variant == "right" else "0.0" }}, triton.next_power_of_2(x.shape[1]))
          return out
      def ref(x, w, eps=1e-6, offset=0.0):
          return x * torch.rsqrt(x.square().mean(1, keepdim=True) + eps) * (w + offset)
    dtypes: [bfloat16]
    matrix: {M: 4, N: 128}
    tensors: {x: {shape: [M, N]}, w: {shape: [N]}}
    call: rms(x, w)
    expect: {result: "ref(x, w)"}
    waive:
      - check: [explore-sizes, explore-shapes, explore-values, explore-dtypes, explore-layouts, explore-far]
        reason: time

  - name: optional_state_is_none
    description: h0=None
    setup: |
      @triton.jit
      def scan(x, h0, out, T, D, HAS_H0: tl.constexpr, BD: tl.constexpr):
          b, d = tl.program_id(0), tl.arange(0, BD)
          {% if variant == "wrong" %}
          p = h0 + b * D + d
          {% endif %}
          h = tl.zeros([BD], tl.float32)
          if HAS_H0:
              h += tl.load(h0 + b * D + d, d < D, 0.0)
          for t in range(T):
              h = 0.5 * h + tl.load(x + (b * T + t) * D + d, d < D, 0.0)
              tl.store(out + (b * T + t) * D + d, h, d < D)
      def run(x, h0=None):
          x = x.contiguous()
          out = torch.empty_like(x)
          h0 = None if h0 is None else h0.contiguous()
          scan[(len(x),)](x, h0, out, x.shape[1], x.shape[2], h0 is not None, triton.next_power_of_2(x.shape[2]))
          return out
      def ref(x, h0=None):
          h, rows = 0 if h0 is None else h0, []
          for t in range(x.shape[1]):
              h = 0.5 * h + x[:, t]
              rows.append(h)
          return torch.stack(rows, 1)
    matrix: {B: 2, T: 4, D: 32}
    tensors: {x: {shape: [B, T, D]}, h0: {shape: [B, D]}}
    call: run(x, h0)
    expect: {result: "ref(x, h0)"}
    waive:
      - check: [explore-sizes, explore-shapes, explore-values, explore-dtypes, explore-layouts, explore-far]
        reason: time

  - name: kl_zero_target
    description: zeros in some of p
    setup: |
      @triton.jit
      def kl(logq, p, out, V, BLOCK: tl.constexpr):
          i = tl.arange(0, BLOCK)
          t = tl.load(p + tl.program_id(0) * V + i, i < V, 1.0).to(tl.float32)
          y = tl.load(logq + tl.program_id(0) * V + i, i < V, 0.0)
          tl.store(out + tl.program_id(0), tl.sum(t * (tl.log({{ "tl.maximum(t, 1e-30)" if variant == "right" else "t" }}) - y)))
      def kl_div(logq, p):
          out = torch.empty(len(p), device=p.device)
          kl[(len(p),)](logq.contiguous(), p.contiguous(), out, p.shape[1], triton.next_power_of_2(p.shape[1]))
          return out
    matrix: {B: 4, V: 64}
    tensors:
      logq: {shape: [B, V], values: normal().log_softmax(-1)}
      p: {shape: [B, V], values: "torch.softmax(normal(), -1)"}
    call: kl_div(logq, p)
    expect: {result: "torch.nn.functional.kl_div(logq, p, reduction='none').sum(1)"}
    waive:
      - check: [explore-sizes, explore-arguments, explore-shapes, explore-dtypes, explore-layouts, explore-far]
        reason: time

  - name: longer_rotary_table
    description: dimension 1 of cos longer by 2
    setup: |
      @triton.jit
      def turn(x, cos, out, T, L, D, BLOCK: tl.constexpr):
          b, t, d = tl.program_id(0), tl.program_id(1), tl.arange(0, BLOCK)
          c = tl.load(cos + (b * {{ "L" if variant == "right" else "T" }} + t) * D + d, d < D)
          tl.store(out + (b * T + t) * D + d, c * tl.load(x + (b * T + t) * D + d, d < D), d < D)
      def rope(x, cos):
          x = x.contiguous()
          out = torch.empty_like(x)
          turn[x.shape[:2]](x, cos.contiguous(), out, x.shape[1], cos.shape[1], x.shape[2], triton.next_power_of_2(x.shape[2]))
          return out
    matrix: {B: 2, T: 4, D: 16}
    tensors: {x: {shape: [B, T, D]}, cos: {shape: [B, T, D]}}
    call: rope(x, cos)
    expect: {result: "x * cos[:, :x.shape[1]]"}
    waive:
      - check: [explore-sizes, explore-arguments, explore-values, explore-dtypes, explore-layouts, explore-far]
        reason: time

  - name: k_tail_unmasked
    description: K=1
    kernel: |
      @triton.jit
      def matvec(a, x, out, M, K, BM: tl.constexpr, BK: tl.constexpr):
          m = tl.program_id(0) * BM + tl.arange(0, BM)
          acc = tl.zeros([BM], tl.float32)
          for s in range(0, K, BK):
              k = s + tl.arange(0, BK)
              {% if variant == "right" %}
              acc += tl.sum(tl.load(a + m[:, None] * K + k, (m[:, None] < M) & (k < K), 0.0) * tl.load(x + k, k < K, 0.0), 1)
              {% else %}
              acc += tl.sum(tl.load(a + m[:, None] * K + k, m[:, None] < M, 0.0) * tl.load(x + k), 1)
              {% endif %}
          tl.store(out + m, acc, m < M)
    matrix: {M: 32, K: 64}
    tensors: {a: {shape: [M, K]}, x: {shape: [K]}, out: {shape: [M]}}
    args: {BM: 16, BK: 32}
    grid: ["triton.cdiv(M, BM)"]
    expect: {out: a @ x}
    waive:
      - check: [explore-arguments, explore-shapes, explore-values, explore-dtypes, explore-layouts, explore-far]
        reason: time

  - name: weight_read_as_input_dtype
    description: x in float32
    setup: |
      @triton.jit
      def scale(x, w, out, N, BLOCK: tl.constexpr):
          i = tl.arange(0, BLOCK)
          {% if variant == "wrong" %}
          w = w.to(tl.pointer_type(x.dtype.element_ty))
          {% endif %}
          tl.store(out + tl.program_id(0) * N + i, tl.load(x + tl.program_id(0) * N + i, i < N).to(tl.float32) * tl.load(w + i, i < N), i < N)
      def scaled(x, w):
          x = x.contiguous()
          out = torch.empty_like(x)
          scale[(len(x),)](x, w.contiguous(), out, x.shape[1], triton.next_power_of_2(x.shape[1]))
          return out
    dtypes: [bfloat16]
    matrix: {M: 4, N: 64}
    tensors: {x: {shape: [M, N]}, w: {shape: [N]}}
    call: scaled(x, w)
    expect: {result: x * w}
    waive:
      - check: [explore-sizes, explore-arguments, explore-shapes, explore-values, explore-layouts, explore-far]
        reason: time

  - name: row_offset_in_int32
    description: most rows of x beyond element 2\^31
    kernel: |
      @triton.jit
      def silu(x, out, stride_x, stride_o, N, BLOCK: tl.constexpr):
          r, i = tl.program_id(0){{ ".to(tl.int64)" if variant == "right" else "" }}, tl.arange(0, BLOCK)
          v = tl.load(x + r * stride_x + i, i < N).to(tl.float32)
          tl.store(out + r * stride_o + i, v * tl.sigmoid(v), i < N)
    dtypes: [float16]
    matrix: {M: 4, N: 64}
    tensors: {x: {shape: [M, N]}, out: {shape: [M, N]}}
    args: {stride_x: x.stride(0), stride_o: out.stride(0), BLOCK: triton.next_power_of_2(N)}
    grid: [M]
    expect: {out: torch.nn.functional.silu(x)}
    waive:
      - check: [explore-sizes, explore-arguments, explore-shapes, explore-values, explore-dtypes, explore-layouts]
        reason: time

  - name: temperature_of_zero
    description: 0 in (some|a row) of heat
    kernel: |
      @triton.jit
      def cooled(x, heat, out):
          at = tl.program_id(0) * 32 + tl.arange(0, 32)
          t = tl.load(heat + tl.program_id(0))
          tl.store(out + at, tl.load(x + at) / {{ "tl.where(t == 0, 1.0, t)" if variant == "right" else "t" }})
    tensors: {x: {shape: [4, 32]}, heat: {shape: [4], values: "uniform(0.5, 1.5)"}, out: {shape: [4, 32]}}
    grid: [4]
    expect: {out: "x / torch.where(heat == 0, 1, heat)[:, None]"}
    waive:
      - check: [explore-sizes, explore-arguments, explore-shapes, explore-dtypes, explore-layouts, explore-far]
        reason: time
