specrun: 1
description: Right kernels that a careless probe would fail. Every case passes, at every level.
defaults:
  setup: |
    @triton.jit
    def row(x):
        return tl.load(x + tl.program_id(0) * 64 + tl.arange(0, 64)).to(tl.float32)

    @triton.jit
    def put(out, values):
        tl.store(out + tl.program_id(0) * 64 + tl.arange(0, 64), values)
  tensors:
    x: {shape: [3, 64]}
    out: {shape: [3, 64]}
  grid: [3]
tests:
  - name: elementwise
    dtypes: [float16, float32]
    ops:
      tanh_by_sigmoid: {code: 2 * tl.sigmoid(2 * v) - 1, ref: x.tanh()}
      sigmoid: {code: 1 / (1 + tl.exp(-v)), ref: x.sigmoid()}
      softplus: {code: "tl.where(v > 20, v, tl.log(1 + tl.exp(v)))", ref: torch.nn.functional.softplus(x)}
      cosh: {code: (tl.exp(v) + tl.exp(-v)) / 2, ref: x.cosh()}
      log: {code: tl.log(tl.abs(v)), ref: x.abs().log()}
      sign: {code: v / tl.abs(v), ref: x.sign()}
      cumsum: {code: tl.cumsum(v), ref: x.cumsum(1)}
      normalised: {code: "v / tl.maximum(tl.sqrt(tl.sum(v * v)), 1e-12)", ref: torch.nn.functional.normalize(x)}
    kernel: |
      @triton.jit
      def apply(x, out):
          v = row(x)
          put(out, {{ op.code }})
    expect: {out: "{{ op.ref }}"}
    waive: {when: op == "sign", check: infinities, reason: infinity over infinity is NaN}

  - name: quotient_in_16_bits
    dtypes: [float16]
    kernel: |
      @triton.jit
      def divide(x, y, out):
          put(out, (row(x) * row(x)).to({{ dtype | tl }}) / row(y))
    tensors: {y: {shape: [3, 64]}}
    expect: {out: x * x / y}

  - name: rounding_of_a_large_value_is_most_of_the_result
    description: Beside 200, bfloat16 has no room for the fraction.
    dtypes: [bfloat16]
    kernel: |
      @triton.jit
      def lifted(x, out):
          put(out, (row(x) + 2.4).to({{ dtype | tl }}).to(tl.float32) - row(x) + tl.sigmoid(row(x)) - 2)
    expect: {out: x.sigmoid() + 0.4}
    waive: {check: [large-mean, infinities], reason: it takes x from itself on purpose}

  - name: assembly_takes_only_16_bits
    description: It cannot be compiled for a probe's wider floats.
    dtypes: [float16]
    skip: {when: target == "interpreter", reason: it has no inline assembly}
    kernel: |
      @triton.jit
      def tanh(x, out):
          narrow = row(x).to(tl.float16)
          put(out, tl.inline_asm_elementwise("tanh.approx.f16 $0, $1;", "=h,h", [narrow], tl.float16, True, 1))
    expect: {out: x.tanh()}

  - name: stated_atol
    description: Its error is small beside ordinary values, and grows with them.
    kernel: |
      @triton.jit
      def difference(x, y, out):
          put(out, row(x).to(tl.float16).to(tl.float32) - row(y))
    tensors: {y: {shape: [3, 64]}}
    expect: {out: x - y}
    tolerance: {atol: 2e-3}

  - name: argmax
    kernel: |
      @triton.jit
      def best(x, out):
          tl.store(out + tl.program_id(0), tl.argmax(row(x), 0))
    tensors: {out: {shape: [3], dtype: int32}}
    expect: {out: x.argmax(1)}

  - name: top_two_takes_the_last_of_equals
    kernel: |
      @triton.jit
      def top_two(x, out):
          v, i = row(x), tl.arange(0, 64)
          first = tl.max(tl.where(v == tl.max(v), i, 0))
          rest = i != first
          second = tl.max(tl.where(rest & (v == tl.max(tl.where(rest, v, -float("inf")))), i, 0))
          tl.store(out + 2 * tl.program_id(0), first)
          tl.store(out + 2 * tl.program_id(0) + 1, second)
    tensors: {out: {shape: [3, 2], dtype: int64}}
    expect: {out: x.topk(2).indices}

  - name: routes_by_scores_that_saturate
    description: For large values the reference's sigmoids are all 1, and it takes the first.
    kernel: |
      @triton.jit
      def best(x, out):
          tl.store(out + tl.program_id(0), tl.argmax(row(x), 0))
    tensors: {out: {shape: [3], dtype: int32}}
    expect: {out: x.sigmoid().argmax(1)}

  - name: quantiser
    kernel: |
      @triton.jit
      def quantise(x, out, scales):
          scale = tl.maximum(tl.max(tl.abs(row(x))), 1e-10) / 127
          put(out, tl.floor(row(x) / scale + 0.5))
          tl.store(scales + tl.program_id(0), scale)
    tensors: {out: {dtype: int8}, scales: {shape: [3]}}
    expect:
      out: (x / x.abs().amax(1, keepdim=True).clamp_min(1e-10) * 127).round()
      scales: x.abs().amax(1).clamp_min(1e-10) / 127
    waive: {check: nan-values, reason: its maximum drops NaN}

  - name: cast_with_no_room_for_large_values
    description: The kernel saturates where torch wraps around, and neither is defined.
    kernel: |
      @triton.jit
      def narrow(x, out):
          put(out, tl.clamp(row(x) * 10, -128, 127))
    tensors: {out: {dtype: int8}}
    expect: {out: (x * 10).to(int8)}

  - name: dropout_by_a_product
    kernel: |
      @triton.jit
      def drop(x, keep, out):
          put(out, row(x) * row(keep) * 2)
    tensors: {keep: {shape: [3, 64], dtype: bool, values: uniform() < 0.5}}
    expect: {out: "torch.where(keep, 2 * x, 0)"}
    waive: {check: [infinities, nan-values], reason: zero times either is NaN}

  - name: dropout_judged_by_its_own_output
    kernel: |
      @triton.jit
      def drop(x, out):
          put(out, tl.where(tl.rand(3, tl.arange(0, 64)) < 0.5, 2 * row(x), 0))
    expect: {out: "torch.where(after.out != 0, 2 * x, 0)"}

  - name: relies_on_stated_padding
    kernel: |
      @triton.jit
      def total(x, out):
          tl.store(out + tl.program_id(0), tl.sum(row(x)))
    tensors:
      x: {values: "torch.where(arange() % 64 < 40, normal(), 0)"}
      out: {shape: [3]}
    expect: {out: "x[:, :40].sum(1)"}

  - name: first_gate_meets_a_state_of_zeros
    kernel: |
      @triton.jit
      def recur(gate, x, out):
          i, state = tl.arange(0, 64), tl.zeros([64], tl.float32)
          for t in range(5):
              state = tl.sigmoid(tl.load(gate + t * 64 + i)) * state + tl.load(x + t * 64 + i)
              tl.store(out + t * 64 + i, state)
    setup: |
      def recurrence(gate, x):
          states = [torch.zeros_like(x[0])]
          for a, b in zip(gate.sigmoid(), x):
              states.append(a * states[-1] + b)
          return torch.stack(states[1:])
    tensors: {gate: {shape: [5, 64]}, x: {shape: [5, 64]}, out: {shape: [5, 64]}}
    grid: [1]
    expect: {out: "recurrence(gate, x)"}

  - name: taps_meet_the_padding_of_a_short_sequence
    kernel: |
      @triton.jit
      def convolve(x, w, out):
          t, tap = tl.program_id(0), tl.arange(0, 8)[:, None]
          past = tl.load(x + (t - 7 + tap) * 64 + tl.arange(0, 64), t - 7 + tap >= 0, 0.0)
          put(out, tl.sum(past * tl.load(w + tap), 0))
    tensors: {w: {shape: [8]}}
    expect: {out: "(torch.nn.functional.pad(x, (0, 0, 7, 0)).unfold(0, 8, 1) * w).sum(2)"}

  - name: exclusive_scan_takes_each_term_off_again
    kernel: |
      @triton.jit
      def before(x, out):
          put(out, tl.cumsum(row(x)) - row(x))
    expect: {out: "torch.nn.functional.pad(x[:, :-1].cumsum(1), (1, 0))"}
    waive: {check: [infinities, nan-values], reason: an infinite term cannot be taken off again}

  - name: last_token_has_no_later_one
    kernel: |
      @triton.jit
      def earlier(w, x, out):
          i = tl.arange(0, 16)
          at = i[:, None] * 16 + i[None, :]
          below = tl.where(i[:, None] > i[None, :], tl.load(w + at), 0.0)
          tl.store(out + at, tl.dot(below, tl.load(x + at), input_precision="ieee"))
    tensors: {w: {shape: [16, 16]}, x: {shape: [16, 16]}, out: {shape: [16, 16]}}
    grid: [1]
    expect: {out: w.tril(-1) @ x}

  - name: saved_statistics
    description: A tensor and an arg are made from x, and must follow it.
    kernel: |
      @triton.jit
      def probabilities(x, lse, out, top):
          put(out, tl.exp(row(x) - tl.load(lse + tl.program_id(0))) * top)
    tensors: {lse: {shape: [3], values: x.logsumexp(1)}}
    args: {top: float(x.abs().max())}
    expect: {out: x.softmax(1) * x.abs().max()}

  - name: accumulates
    kernel: |
      @triton.jit
      def add_up(x, out):
          tl.atomic_add(out + tl.arange(0, 64), row(x))
    tensors: {out: {shape: [64], values: normal()}}
    expect: {out: out + x.sum(0)}

  - name: index_made_from_a_float
    description: Large values would lead far out of the table, and the reference refuses them.
    kernel: |
      @triton.jit
      def look_up(x, table, out):
          put(out, tl.load(table + (row(x) + 8).to(tl.int32)))
    tensors: {table: {shape: [16], values: arange()}}
    expect: {out: "table[(x + 8).long()]"}

  - name: large_reference_that_asserts_on_the_device
    skip: {when: target == "interpreter", reason: only a large reference runs on the GPU}
    kernel: |
      @triton.jit
      def whole(x, out):
          put(out, tl.floor(row(x) + 8))
    tensors: {x: {shape: [4096, 64], dtype: float16}, out: {shape: [4096, 64]}}
    grid: [4096]
    expect: {out: "torch.arange(16.0)[(x.float() + 8).long()]"}

  - name: low_step_at_zero
    description: At zero it gives NaN, where the reference jumps by less than the tolerance.
    dtypes: [float16]
    kernel: |
      @triton.jit
      def signed(x, y, out):
          put(out, row(x) / tl.abs(row(x)) * row(y))
    tensors: {y: {shape: [3, 64], values: normal()}}
    expect: {out: x.sign() * y}
    waive: {check: infinities, reason: infinity over infinity is NaN}

  - name: index_tensor_made_from_a_float
    kernel: |
      @triton.jit
      def look_up(x, bins, table, out):
          put(out, row(x) + tl.load(table + row(bins).to(tl.int32)))
    tensors:
      bins: {shape: [3, 64], dtype: int32, values: x.abs()}
      table: {shape: [8], values: arange()}
    expect: {out: x + bins}

  - name: loops_until_it_is_large
    description: It would never end on zeros.
    timeout: 60
    kernel: |
      @triton.jit
      def doubled(x, out):
          size = tl.max(tl.abs(row(x)))
          while size < 8:
              size *= 2
          tl.store(out + tl.program_id(0), size)
    tensors: {out: {shape: [3]}}
    expect: {out: "(lambda size: size * 2 ** (8 / size).log2().ceil().clamp_min(0))(x.abs().amax(1))"}

  - name: causal_attention
    dtypes: [float16, float32]
    kernel: |
      @triton.jit
      def attend(x, k, v, out):
          i = tl.arange(0, 16)
          at = i[:, None] * 16 + i[None, :]
          q = (tl.load(x + at) * 0.3).to(x.dtype.element_ty)
          scores = tl.dot(q, tl.load(k + at).T, input_precision="ieee")
          scores = tl.where(i[:, None] >= i[None, :], scores, -float("inf"))
          powers = tl.exp(scores - tl.max(scores, 1)[:, None])
          total = tl.dot(powers.to(q.dtype), tl.load(v + at), input_precision="ieee")
          tl.store(out + at, total / tl.sum(powers, 1)[:, None])
    tensors: {x: {shape: [16, 16]}, k: {shape: [16, 16]}, v: {shape: [16, 16]}, out: {shape: [16, 16]}}
    grid: [1]
    expect:
      out: (0.3 * x @ k.T).masked_fill(torch.ones(16, 16).triu(1) > 0, -inf).softmax(1) @ v

  - name: autotuned
    kernel: |
      @triton.autotune([triton.Config({}, num_warps=1), triton.Config({}, num_warps=2)], key=[], reset_to_zero=["out"])
      @triton.jit
      def add_up(x, out):
          tl.atomic_add(out, tl.sum(row(x)))
    tensors: {out: {shape: [], values: 0}}
    expect: {out: x.sum()}

  - name: norm_with_gradients
    dtypes: [float16, float32]
    setup: |
      @triton.jit
      def forward(x, w, out):
          v = row(x)
          put(out, v * tl.rsqrt(tl.sum(v * v) / 64 + 1e-6) * tl.load(w + tl.arange(0, 64)))

      @triton.jit
      def backward(x, w, dy, dx, dw):
          scale = tl.rsqrt(tl.sum(row(x) * row(x)) / 64 + 1e-6)
          unit, weighted = row(x) * scale, row(dy) * tl.load(w + tl.arange(0, 64))
          put(dx, (weighted - unit * tl.sum(weighted * unit) / 64) * scale)
          put(dw, row(dy) * unit)

      class Norm(torch.autograd.Function):
          @staticmethod
          def forward(ctx, x, w):
              x, w = x.contiguous(), w.contiguous()
              ctx.save_for_backward(x, w)
              out = torch.empty_like(x)
              forward[(3,)](x, w, out)
              return out

          @staticmethod
          def backward(ctx, dy):
              x, w = ctx.saved_tensors
              dx, dw = torch.empty_like(x), torch.empty_like(x, dtype=torch.float32)
              backward[(3,)](x, w, dy.contiguous(), dx, dw)
              return dx, dw.sum(0)
    tensors: {x: {grad: true}, w: {shape: [64], grad: true}, out: null}
    grid: null
    call: Norm.apply(x, w)
    expect: {result: "torch.nn.functional.rms_norm(x, [64], w, 1e-6)"}

  - name: calls
    setup: |
      @triton.jit
      def negate(x, out):
          put(out, -row(x))

      def negated(x):
          out = torch.empty(3, 64, device=x.device)
          negate[(3,)](x.contiguous(), out)
          return out

      kept, calls = {}, []

      def caches_and_keeps_its_key_alive(x):
          if x.data_ptr() not in kept:
              kept[x.data_ptr()] = x, negated(x)
          return kept[x.data_ptr()][1].clone()

      def refuses(x):
          assert x.is_contiguous() and x.abs().max() < 50, "out of range"
          return negated(x)

      def counts_its_calls(x):
          calls.append(1)
          return negated(x) * len(calls)

      def launches_until_it_is_large(x):
          out, size = negated(x), float(x.abs().max())
          while not size > 1:
              out, size = negated(x), size * 2
          return out
    ops: [caches_and_keeps_its_key_alive, refuses, counts_its_calls, launches_until_it_is_large]
    tensors: {out: null}
    grid: null
    call: "{{ op }}(x)"
    expect: {result: "-x * max(1, len(calls))"}
    waive: {when: op == "caches_and_keeps_its_key_alive", check: layouts, reason: it would keep gigabytes alive}
