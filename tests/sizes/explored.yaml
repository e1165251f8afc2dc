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

  - name: slot_minus_one
    description: -1 in some of slots
    setup: |
      @triton.jit
      def put(k, cache, slots, D, BLOCK: tl.constexpr):
          t, d = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
          s = tl.load(slots + t).to(tl.int64)
          {{ "if s < 0: return" if variant == "right" else "" }}
          tl.store(cache + s * D + d, tl.load(k + t * D + d, d < D), d < D)
      def f(k, cache, slots):
          assert cache.is_contiguous()
          put[(len(k),)](k.contiguous(), cache, slots.contiguous(), k.shape[1], triton.next_power_of_2(k.shape[1]))
      def ref(k, cache, slots):
          ok = slots >= 0
          cache = cache.clone(); cache[slots[ok]] = k[ok]
          return cache
    matrix: {T: 6, S: 32, D: 16}
    tensors:
      k: {shape: [T, D]}
      cache: {shape: [S, D]}
      slots: {shape: [T], dtype: int64, values: permutation(S)}
    call: f(k, cache, slots)
    expect: {cache: "ref(k, cache, slots)"}
    waive:
      - check: [explore-sizes, explore-arguments, explore-shapes, explore-dtypes, explore-layouts, explore-far]
        reason: time

  - name: keyword_literal_flag
    description: reverse=True
    setup: |
      @triton.jit
      def cs(x, out, T, REV: tl.constexpr, BT: tl.constexpr):
          r, i = tl.program_id(0).to(tl.int64), tl.arange(0, BT)
          v = tl.load(x + r * T + i, i < T, 0.0).to(tl.float32)
          c = tl.cumsum(v, 0)
          if REV:
              c = tl.sum(v) - c{{ " + v" if variant == "right" else "" }}
          tl.store(out + r * T + i, c, i < T)
      def f(x, reverse=False):
          x = x.contiguous(); out = torch.empty_like(x)
          cs[(len(x),)](x, out, x.shape[1], reverse, triton.next_power_of_2(x.shape[1]))
          return out
      def ref(x, reverse=False):
          return x.flip(1).cumsum(1).flip(1) if reverse else x.cumsum(1)
    matrix: {B: 2, T: 32}
    tensors: {x: {shape: [B, T]}}
    call: f(x, reverse=False)
    expect: {result: "ref(x, reverse=False)"}
    waive:
      - check: [explore-sizes, explore-shapes, explore-values, explore-dtypes, explore-layouts, explore-far]
        reason: time

  - name: jsd_beta_end
    description: beta=0.25
    setup: |
      @triton.jit
      def jsd(lq, lp, out, V, beta: tl.constexpr, BLOCK: tl.constexpr):
          r, i = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
          X, Y = tl.load(lq + r * V + i, i < V, 0.0).to(tl.float32), tl.load(lp + r * V + i, i < V, 0.0).to(tl.float32)
          Q, P = tl.exp(X), tl.exp(Y)
          M = {{ "beta * P + (1 - beta) * Q" if variant == "right" else "beta * Q + (1 - beta) * P" }}
          l = beta * P * Y + (1 - beta) * Q * X - M * tl.log(tl.maximum(M, 1e-30))
          tl.store(out + r, tl.sum(tl.where(i < V, l, 0.0)))
      def f(lq, lp, beta):
          out = lq.new_empty(len(lq))
          jsd[(len(lq),)](lq.contiguous(), lp.contiguous(), out, lq.shape[1], beta, triton.next_power_of_2(lq.shape[1]))
          return out
      def ref(lq, lp, beta):
          lm = torch.lerp(lq.exp(), lp.exp(), beta).log()
          return (beta * lp.exp() * (lp - lm) + (1 - beta) * lq.exp() * (lq - lm)).sum(1)
    matrix: {B: 4, V: 64}
    tensors: {lq: {shape: [B, V], values: normal().log_softmax(1)}, lp: {shape: [B, V], values: normal().log_softmax(1)}}
    call: f(lq, lp, 0.5)
    expect: {result: "ref(lq, lp, 0.5)"}
    waive:
      - check: [explore-sizes, explore-shapes, explore-values, explore-dtypes, explore-layouts, explore-far]
        reason: time

  - name: window_none_default
    description: window=3
    setup: |
      @triton.jit
      def win(x, out, T, W, USE: tl.constexpr, BLOCK: tl.constexpr):
          r, t = tl.program_id(0), tl.arange(0, BLOCK)
          keep = t <= r
          if USE:
              keep &= r - t {{ "<" if variant == "right" else "<=" }} W
          tl.store(out + r, tl.sum(tl.load(x + t, keep, 0.0)))
      def f(x, window: int | None = None):
          x = x.contiguous(); out = torch.empty_like(x)
          win[(len(x),)](x, out, len(x), window, window is not None, triton.next_power_of_2(len(x)))
          return out
      def ref(x, window: int | None = None):
          m = torch.ones(len(x), len(x), dtype=x.dtype).tril()
          return (m if window is None else m.triu(1 - window)) @ x
    matrix: {T: 16}
    tensors: {x: {shape: [T]}}
    call: f(x)
    expect: {result: ref(x)}
    waive:
      - check: [explore-sizes, explore-shapes, explore-values, explore-dtypes, explore-layouts, explore-far]
        reason: time

  - name: optional_weight_none_inline_ref
    description: w=None
    setup: |
      @triton.jit
      def rms(x, w, out, D, HAS_W: tl.constexpr, BLOCK: tl.constexpr):
          row, i = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
          v = tl.load(x + row * D + i, i < D, 0.0).to(tl.float32)
          r = tl.rsqrt(tl.sum(v * v) / D + 1e-6)
          if HAS_W:
              v = v * r * tl.load(w + i, i < D)
          {{ "else: v = v * r" if variant == "right" else "" }}
          tl.store(out + row * D + i, v, i < D)
      def f(x, w):
          x = x.contiguous(); out = torch.empty_like(x)
          rms[(len(x),)](x, w.contiguous() if w is not None else None, out, x.shape[1], w is not None, triton.next_power_of_2(x.shape[1]))
          return out
    matrix: {B: 4, D: 64}
    tensors: {x: {shape: [B, D]}, w: {shape: [D]}}
    call: f(x, w)
    expect: {result: "torch.nn.functional.rms_norm(x, (D,), w, 1e-6)"}
    waive:
      - check: [explore-sizes, explore-shapes, explore-values, explore-dtypes, explore-layouts, explore-far]
        reason: time

  - name: decode_len_one_split
    description: a length of 1 in lens
    setup: |
      def ref(x, lens):
          return torch.stack([r[:n].logsumexp(0) for r, n in zip(x, lens.tolist())])
    kernel: |
      @triton.jit
      def sp(x, lens, out, L, SPLITS: tl.constexpr, BLOCK: tl.constexpr):
          b, i = tl.program_id(0), tl.arange(0, BLOCK)
          n = tl.load(lens + b); per = tl.cdiv(n, SPLITS)
          m, tot = -float("inf"), 0.0
          for s in range(SPLITS):
              lo = s * per; hi = tl.minimum(lo + per, n)
              if {{ "hi > lo" if variant == "right" else "per > 0" }}:
                  z = tl.load(x + b * L + i, (i >= lo) & (i < hi), -float("inf")).to(tl.float32)
                  l = tl.max(z) + tl.log(tl.sum(tl.exp(z - tl.max(z))))
                  m2 = tl.maximum(m, l); tot = tot * tl.exp(m - m2) + tl.exp(l - m2); m = m2
          tl.store(out + b, m + tl.log(tot))
    matrix: {B: 3, L: 64}
    tensors:
      lens: {shape: [B], dtype: int32, values: [64, 40, 23]}
      x: {shape: [B, L]}
      out: {shape: [B]}
    args: {SPLITS: 4, BLOCK: triton.next_power_of_2(L)}
    grid: [B]
    expect: {out: "ref(x, lens)"}
    waive:
      - check: [explore-sizes, explore-arguments, explore-shapes, explore-dtypes, explore-layouts, explore-far]
        reason: time

  - name: temperature_zero
    description: 0.0 in some of t
    kernel: |
      @triton.jit
      def temp(x, t, out, V, BLOCK: tl.constexpr):
          row, i = tl.program_id(0), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
          s = tl.load(t + row).to(tl.float32)
          {{ "s = tl.where(s < 1e-5, 1.0, s)" if variant == "right" else "" }}
          tl.store(out + row * V + i, tl.load(x + row * V + i, i < V) / s, i < V)
    matrix: {B: 4, V: 64}
    tensors: {x: {shape: [B, V]}, t: {shape: [B], values: "uniform(0.5, 1.5)"}, out: {shape: [B, V]}}
    args: {BLOCK: 64}
    grid: [B, "triton.cdiv(V, BLOCK)"]
    expect: {out: "x / torch.where(t < 1e-5, 1.0, t)[:, None]"}
    waive:
      - check: [explore-sizes, explore-arguments, explore-shapes, explore-dtypes, explore-layouts, explore-far]
        reason: time

  - name: masked_fill_neg_inf_merge
    description: inf in some of la
    kernel: |
      @triton.jit
      def merge(a, la, b, lb, out, n):
          i = tl.program_id(0) * 64 + tl.arange(0, 64)
          p, q = tl.load(la + i, i < n, 0.0).to(tl.float32), tl.load(lb + i, i < n, 0.0).to(tl.float32)
          {{ 'p = tl.where(p == float("inf"), -float("inf"), p)' if variant == "right" else "" }}
          m = tl.maximum(p, q); p, q = tl.exp(p - m), tl.exp(q - m)
          tl.store(out + i, (tl.load(a + i, i < n) * p + tl.load(b + i, i < n) * q) / (p + q), i < n)
    setup: |
      def ref(a, la, b, lb):
          w = torch.stack([la.masked_fill(la == float("inf"), -float("inf")), lb]).softmax(0)
          return a * w[0] + b * w[1]
    matrix: {n: 64}
    tensors: {a: {shape: [n]}, la: {shape: [n]}, b: {shape: [n]}, lb: {shape: [n]}, out: {shape: [n]}}
    grid: ["triton.cdiv(n, 64)"]
    expect: {out: "ref(a, la, b, lb)"}
    waive:
      - check: [explore-sizes, explore-arguments, explore-shapes, explore-dtypes, explore-layouts, explore-far]
        reason: time
