specrun: 1
description: >-
  Wrong arithmetic that is no larger than rounding, and rounding that no kernel may make. Each description is a pattern
  that the wrong kernel's report must match.
defaults:
  matrix:
    variant: [right, wrong]
  dtypes: [bfloat16]
  setup: |
    RIGHT = tl.constexpr({{ variant == "right" }})

    @triton.jit
    def row(x):
        return tl.load(x + tl.program_id(0) * 512 + tl.arange(0, 512))

    @triton.jit
    def put(out, values):
        tl.store(out + tl.program_id(0) * 512 + tl.arange(0, 512), values)

    @triton.jit
    def square():
        return tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
  tensors:
    x: {shape: [2, 512], values: normal()}
    out: {shape: [2, 512]}
  grid: [2]
tests:
  - name: decay_lost_in_an_adam_step
    description: "^p: .*; with all rounding taken out.*the logic is wrong"
    dtypes: [bfloat16, float32]
    kernel: |
      @triton.jit
      def adam(p, x, out, lr, beta, decay):
          g, w = row(x).to(tl.float32), row(p).to(tl.float32)
          v = beta * row(out) + (1 - beta) * g * g
          put(out, v)
          put(p, w - (lr * decay * w if RIGHT else 0) - lr * g / (tl.sqrt(v / (1 - beta)) + 1e-8))
    tensors:
      p: {shape: [2, 512], values: normal()}
      out: {dtype: float32, values: "uniform(0, 0.001)"}
    args: {lr: 0.001, beta: 0.999, decay: 0.01}
    expect:
      out: beta * out + (1 - beta) * x * x
      p: p * (1 - lr * decay) - lr * x / (((beta * out + (1 - beta) * x * x) / (1 - beta)).sqrt() + 1e-8)

  - name: step_out_of_place_with_ties_in_its_sign
    description: "the logic is wrong"
    kernel: |
      @triton.jit
      def lion(x, m, g, out):
          mixed = 0.9 * row(m).to(tl.float32) + 0.1 * row(g).to(tl.float32)
          put(out, row(x).to(tl.float32) - tl.where(mixed > 0, 1, -1) * (1e-4 if RIGHT else 2e-4))
    tensors:
      m: {shape: [2, 512], values: "integers(-4, 5) / 8"}
      g: {shape: [2, 512], values: "integers(-40, 41) / 8"}
    expect: {out: "x - 1e-4 * torch.where(0.9 * m + 0.1 * g > 0, 1, -1)"}

  - name: climbs_behind_stochastic_rounding
    description: "^out: changes by -\\S+ times what its reference does"
    kernel: |
      @triton.jit
      def step(x, out):
          w = row(out).to(tl.float32) - tl.where(row(x) > 0, 1, -1) * (1e-3 if RIGHT else -1e-3)
          noise = tl.randint(7, tl.program_id(0) * 512 + tl.arange(0, 512)).to(tl.int32, bitcast=True) & 0xFFFF
          put(out, ((w.to(tl.int32, bitcast=True) + noise) & -65536).to(tl.float32, bitcast=True))
    tensors: {out: {values: normal()}}
    expect: {out: "out - 1e-3 * torch.where(x > 0, 1, -1)"}

  - name: decay_lost_where_float64_cannot_run
    description: "^out: is off by a common factor of"
    dtypes: [float32]
    kernel: |
      @triton.jit
      def step(x, out):
          put(out, row(out) * (1 - 1e-5 if RIGHT else 1) - 1e-3 * row(x) / tl.sqrt_rn(row(x) * row(x) + 1))
    tensors: {out: {values: normal()}}
    expect: {out: "out * (1 - 1e-5) - 1e-3 * x / (x * x + 1).sqrt()"}

  - name: variance_over_n_minus_1_all_in_16_bits
    description: "the logic is wrong"
    dtypes: [float16, bfloat16]
    kernel: |
      @triton.jit
      def norm(x, w, b, out):
          d = row(x) - (tl.sum(row(x).to(tl.float32)) / 512).to(tl.{{ dtype }})
          variance = tl.sum((d * d).to(tl.float32)) / (512 if RIGHT else 511)
          put(out, d * tl.rsqrt(variance + 1e-5).to(tl.{{ dtype }}) * row(w) + row(b))
    tensors:
      w: {shape: [2, 512], values: normal()}
      b: {shape: [2, 512], values: normal()}
    expect: {out: "torch.nn.functional.layer_norm(x, [512]) * w + b"}

  - name: softmax_counts_one_padded_column
    description: "common factor.*the logic is wrong"
    kernel: |
      @triton.jit
      def softmax(x, out):
          v = row(x).to(tl.float32)
          e = tl.exp(v - tl.max(v))
          put(out, e / (tl.sum(e) + (0 if RIGHT else tl.exp(-tl.max(v)))))
    expect: {out: x.softmax(1)}

  - name: mean_over_the_wrong_count
    description: "^out: .*the logic is wrong"
    kernel: |
      @triton.jit
      def mean_square(x, out):
          v = row(x).to(tl.float32)
          tl.store(out + tl.program_id(0), tl.sum(v * v) / (512 if RIGHT else 513))
    tensors: {out: {shape: [2]}}
    expect: {out: x.square().mean(1)}

  - name: eps_left_out_in_float32
    description: "the logic is wrong"
    dtypes: [float32]
    kernel: |
      @triton.jit
      def norm(x, out):
          put(out, row(x) * tl.rsqrt(tl.sum(row(x) * row(x)) / 512 + (1e-5 if RIGHT else 0)))
    expect: {out: "torch.nn.functional.rms_norm(x, [512], eps=1e-5)"}

  - name: wrong_scale_beside_a_tf32_dot
    description: "the logic is wrong"
    dtypes: [float32]
    kernel: |
      @triton.jit
      def scores(x, out):
          block = tl.load(x + square())
          tl.store(out + square(), tl.dot(block, tl.trans(block)) * (1 / 1024 if RIGHT else 1 / 1023))
    tensors: {x: {shape: [32, 32]}, out: {shape: [32, 32]}}
    grid: [1]
    expect: {out: x @ x.T / 1024}

  - name: tf32_where_the_spec_forbids_it
    description: "this is rounding, and most of it comes from the dot at .*logic.yaml:\\d+.*TF32"
    dtypes: [float32]
    kernel: |
      @triton.jit
      def product(x, out):
          block = tl.load(x + square())
          tl.store(out + square(), tl.dot(block, block, input_precision="ieee" if RIGHT else "tf32"))
    tensors: {x: {shape: [32, 32]}, out: {shape: [32, 32]}}
    grid: [1]
    expect: {out: x @ x}
    tolerance: {precision: float32}

  - name: second_rounding_where_the_spec_forbids_it
    description: "this is rounding"
    kernel: |
      @triton.jit
      def chain(x, out):
          v = row(x).to(tl.float32) * 1.7
          if not RIGHT:
              v = v.to(tl.bfloat16).to(tl.float32)
          put(out, v * 1.3)
    expect: {out: x * 1.7 * 1.3}
    tolerance: {precision: float32}

  - name: gradient_lacks_a_small_term_behind_a_check_of_the_dtype
    description: "^x.grad: .*the logic is wrong"
    setup: |
      @triton.jit
      def scale(x, out, factor):
          i = tl.arange(0, 1024)
          tl.store(out + i, (tl.load(x + i).to(tl.float32) * factor).to(tl.bfloat16))

      def scaled(x, factor):
          out = torch.empty(x.shape, dtype=torch.bfloat16, device=x.device)
          scale[(1,)](x.contiguous(), out, factor)
          return out

      class Leak(torch.autograd.Function):
          @staticmethod
          def forward(ctx, x):
              assert x.dtype == torch.bfloat16
              return scaled(x, 3.003) * 0.7

          @staticmethod
          def backward(ctx, dy):
              return scaled((dy.float() * 0.7).bfloat16(), {{ 3.003 if variant == "right" else 3.0 }})
    tensors: {x: {grad: true}, out: null}
    grid: null
    call: Leak.apply(x)
    expect: {result: 3.003 * 0.7 * x}

  - name: fault_in_the_path_of_one_dtype
    description: "the logic is wrong"
    matrix:
      asks: {equal: v.dtype == tl.bfloat16, method: x.dtype.element_ty.is_bf16()}
      variant: [right, wrong]
    kernel: |
      @triton.jit
      def scale(x, out):
          v = row(x)
          tl.static_assert(v.dtype == tl.bfloat16)
          if {{ asks }}:
              put(out, v.to(tl.float32) * (3 if RIGHT else 3.002))
          else:
              put(out, v * 3)
    expect: {out: 3 * x}

  - name: loss_over_the_wrong_count
    description: "the logic is wrong"
    kernel: |
      @triton.jit
      def loss(x, out):
          terms = tl.log(1 + tl.exp(row(x).to(tl.float32)))
          tl.store(out + tl.program_id(0), tl.sum(terms) / (512 if RIGHT else 512.5))
    tensors: {out: {shape: [2]}}
    expect: {out: torch.nn.functional.softplus(x).mean(1)}

  - name: state_in_float32_with_a_wrong_gate
    description: "^out: .*the logic is wrong"
    kernel: |
      @triton.jit
      def state(x, out):
          k = tl.load(x + square())
          gated = (k * tl.exp(tl.full([], -0.1 if RIGHT else -0.1005, tl.float32))).to(k.dtype)
          tl.store(out + square(), tl.dot(tl.trans(gated), k))
    tensors: {x: {shape: [32, 32]}, out: {shape: [32, 32], dtype: float32}}
    grid: [1]
    expect: {out: (x * math.exp(-0.1)).T @ x}

  - name: polynomial_too_coarse
    description: "the logic is wrong"
    dtypes: [float16]
    kernel: |
      @triton.jit
      def power(x, out):
          t = row(x).to(tl.float32)
          f = t - tl.floor(t)
          p = 1 + f * (0.6954243 + f * (0.2263077 + f * 0.0782680)) if RIGHT else 1 + f * (0.6602 + f * 0.3398)
          put(out, p * ((tl.floor(t).to(tl.int32) + 127) << 23).to(tl.float32, bitcast=True))
    expect: {out: x.exp2()}

  - name: position_off_by_one_at_large_angles
    description: "the logic is wrong"
    dtypes: [float32]
    kernel: |
      @triton.jit
      def table(positions, out):
          position = tl.load(positions + tl.program_id(0)) + (0 if RIGHT else 1)
          put(out, tl.cos(position * tl.exp(tl.arange(0, 512) * (-9.210340371976184 / 512))))
    tensors:
      x: null
      positions: {dtype: int32, values: [4000, 30000]}
    expect: {out: "(positions[:, None] * 10000 ** (-torch.arange(512).double() / 512)).cos()"}

  - name: cast_toward_zero
    description: "^out: .* rounded toward zero, not to the nearest"
    dtypes: [float16, bfloat16]
    kernel: |
      @triton.jit
      def narrow(x, out):
          put(out, row(x).to(out.dtype.element_ty, fp_downcast_rounding="rtne" if RIGHT else "rtz"))
    tensors: {x: {dtype: float32}}
    expect: {out: x}

  - name: upper_half_of_the_bits
    description: "^out: .* rounded toward zero, not to the nearest"
    kernel: |
      @triton.jit
      def narrow(x, out):
          bits = (row(x).to(tl.float32) * 1.7).to(tl.uint32, bitcast=True)
          if RIGHT:
              bits += 0x7FFF + ((bits >> 16) & 1)
          put(out, (bits >> 16).to(tl.uint16).to(tl.bfloat16, bitcast=True))
    expect: {out: 1.7 * x}

  - name: variance_cancels_in_16_bits
    description: "this is rounding, and most of it comes from .*logic.yaml:\\d+"
    dtypes: [float16]
    kernel: |
      @triton.jit
      def variance(x, out):
          v = row(x).to(tl.float32)
          mean = tl.sum(v) / 512
          second = tl.sum(v * v) / 512
          if not RIGHT:
              second = second.to(tl.float16)
          tl.store(out + tl.program_id(0), second - mean * mean)
    tensors: {x: {shape: [8, 512], values: "normal(20, 1)"}, out: {shape: [8]}}
    grid: [8]
    expect: {out: "x.var(1, correction=0)"}

  - name: difference_cancels_in_float32_as_in_its_reference
    description: "this is rounding, and most of it comes from .*logic.yaml:\\d+"
    dtypes: [float32]
    kernel: |
      @triton.jit
      def gap(x, out):
          high, low = tl.sqrt(row(x) + 1), tl.sqrt(row(x))
          put(out, 1 / (high + low) if RIGHT else high - low)
    tensors: {x: {values: "uniform(1e4, 1e5)"}}
    expect: {out: (x + 1).sqrt() - x.sqrt()}

  - name: total_too_narrow_for_its_length
    description: "this is rounding.*a loop keeps a running total in"
    dtypes: [float16, bfloat16]
    kernel: |
      @triton.jit
      def column_sums(x, out):
          total = tl.zeros([128], tl.float32 if RIGHT else tl.{{ dtype }})
          for start in range(0, 64 * 128, 128):
              total += tl.load(x + start + tl.arange(0, 128))
          tl.store(out + tl.arange(0, 128), total)
    tensors: {x: {shape: [64, 128]}, out: {shape: [128]}}
    grid: [1]
    expect: {out: x.sum(0)}

  - name: atomics_stall
    description: "this is rounding: the error goes when the atomics"
    kernel: |
      @triton.jit
      def total(x, out):
          v = row(x)
          if RIGHT:
              tl.atomic_add(out, tl.sum(v.to(tl.float32)))
          else:
              tl.atomic_add(out + tl.zeros([512], tl.int32), v)
    tensors: {x: {values: "uniform(0.5, 1)"}, out: {shape: [], values: 0}}
    expect: {out: x.sum()}

  - name: float64_computed_in_float32
    description: "this is rounding, and most of it comes from .*logic.yaml:\\d+"
    dtypes: [float64]
    kernel: |
      @triton.jit
      def cube(x, out):
          v = row(x).to(tl.float64 if RIGHT else tl.float32)
          put(out, v * v * v)
    expect: {out: x ** 3}

  - name: float32_rounded_to_16_bits_for_no_dot
    description: "this is rounding, and most of it comes from .*logic.yaml:\\d+"
    dtypes: [float32]
    kernel: |
      @triton.jit
      def swish(x, out):
          gate = tl.sigmoid(row(x))
          if not RIGHT:
              gate = gate.to(tl.float16)
          put(out, row(x) * gate)
    expect: {out: x * x.sigmoid()}

  - name: quantiser_cuts_off
    description: "^out: \\d+ of 1024 elements are wrong.*the logic is wrong"
    kernel: |
      @triton.jit
      def quantise(x, out):
          v = row(x) * (127 / tl.max(tl.abs(row(x)))).to(tl.bfloat16)
          put(out, tl.clamp(tl.floor(v.to(tl.float32) + 0.5), -127, 127) if RIGHT else v)
    tensors: {out: {dtype: int8}}
    expect: {out: "(x / (x.abs().amax(1, keepdim=True) / 127)).round().to(torch.int8)"}

  - name: quantiser_cuts_off_and_the_reference_divides_before_its_cast
    description: "^out: \\d+ of 1024 elements are wrong.*the logic is wrong"
    kernel: |
      @triton.jit
      def quantise(x, out):
          v = row(x).to(tl.float32) * 20.3
          put(out, tl.floor(v + 0.5) if RIGHT else v)
    tensors: {out: {dtype: int8}}
    expect: {out: "[(x * 20.3).round(), x / 3][0].to(torch.int8)"}

  - name: integer_dot_that_the_reference_lacks
    description: "^out: "
    dtypes: [float32]
    kernel: |
      @triton.jit
      def product(x, out):
          v = tl.load(x + square())
          q = tl.floor(v * 30 + 0.5).to(tl.int8)
          tl.store(out + square(), tl.dot(v, v) if RIGHT else tl.dot(q, q) / 900)
    tensors: {x: {shape: [32, 32]}, out: {shape: [32, 32]}}
    grid: [1]
    expect: {out: x @ x}

  - name: floor_of_a_whole_number_is_no_tie
    description: "^out: \\d+ of 1024 elements are wrong.*the logic is wrong"
    kernel: |
      @triton.jit
      def bins(x, out):
          v = row(x).to(tl.float32) * 4
          put(out, tl.floor(v) if RIGHT else tl.ceil(v) - 1)
    tensors: {out: {dtype: int32}}
    expect: {out: (x * 4).floor()}

  - name: one_row_of_zeros_under_a_wide_tolerance
    description: "would accept zeros.*the logic is wrong"
    kernel: |
      @triton.jit
      def small(x, out):
          put(out, row(x) * (0.001 if RIGHT else 0.001 * tl.program_id(0)))
    expect: {out: x / 1000}
    tolerance: {rtol: 1e-2, atol: 1e-2}

  - name: float8_product_rounded_to_float8
    description: "^out: .*this is rounding"
    dtypes: [float8_e4m3fn, float8_e5m2]
    kernel: |
      @triton.jit
      def product(x, out):
          block = tl.load(x + square())
          tl.store(out + square(), tl.dot(block, block).to((out if RIGHT else x).dtype.element_ty).to(tl.float32))
    tensors: {x: {shape: [32, 32]}, out: {shape: [32, 32], dtype: bfloat16}}
    grid: [1]
    expect: {out: x @ x}

  - name: master_weights_through_16_bits
    description: "^out: .*this is rounding"
    kernel: |
      @triton.jit
      def step(x, out):
          moved = row(out) - 1e-4 * row(x).to(tl.float32)
          put(out, moved if RIGHT else moved.to(tl.bfloat16))
    tensors: {out: {dtype: float32, values: normal()}}
    expect: {out: out - 1e-4 * x}

  - name: no_step_beside_stochastic_rounding
    description: "^out: changes by 0 times what its reference does"
    kernel: |
      @triton.jit
      def step(x, out):
          moved = row(out).to(tl.float32) - (2e-3 * row(x) if RIGHT else 0)
          bits = moved.to(tl.int32, bitcast=True) + (tl.randint(7, tl.arange(0, 512)).to(tl.int32) & 0xFFFF)
          put(out, (bits & -65536).to(tl.float32, bitcast=True))
    tensors: {out: {values: normal()}}
    expect: {out: out - 2e-3 * x}

  - name: no_step_within_a_stated_tolerance
    description: "^out: changes by 0 times what its reference does.*would accept its old values"
    dtypes: [float32, bfloat16]
    kernel: |
      @triton.jit
      def step(x, out):
          put(out, row(out).to(tl.float32) - (2e-3 if RIGHT else 0.0) * row(x).to(tl.float32))
    tensors: {out: {values: normal()}}
    expect: {out: out - 2e-3 * x}
    tolerance: {rtol: 1e-2, atol: 1e-2}

  - name: fault_behind_an_assert_on_the_outputs_dtype
    description: "^result: .*the logic is wrong"
    kernel: |
      @triton.jit
      def scale(x, out):
          put(out, row(x).to(tl.float32) * (3.0 if RIGHT else 3.002))

      def scaled(x):
          out = torch.empty_like(x)
          assert x.dtype == out.dtype == out.to(torch.bfloat16).clone().dtype == torch.bfloat16
          scale[(2,)](x, out)
          return out
    tensors: {out: null}
    grid: null
    call: scaled(x)
    expect: {result: 3 * x}

  - name: fault_beside_a_table_that_the_reference_shares
    description: "^out: .*the logic is wrong"
    kernel: |
      TABLE = torch.linspace(1, 2, 1024).view(2, 512).bfloat16()

      @triton.jit
      def scale(x, table, out):
          put(out, row(x).to(tl.float32) * row(table) * (1.0 if RIGHT else 1.001))
    args: {table: TABLE.to(device)}
    grid: null
    call: scale[(2,)](x, table, out)
    expect: {out: x * TABLE.to(x.device)}

  - name: equal_scores_in_a_top_two
    description: "^out: .*the logic is wrong"
    kernel: |
      @triton.jit
      def top_two(x, out):
          scores = row(x).to(tl.float32)
          best, first = tl.max(scores, 0, return_indices=True)
          is_taken = tl.arange(0, 512) == first if RIGHT else scores == best
          tl.store(out + 2 * tl.program_id(0), first)
          tl.store(out + 2 * tl.program_id(0) + 1, tl.argmax(tl.where(is_taken, -float("inf"), scores), 0))
    tensors:
      x: {values: "torch.where(arange() % 150 == 9, 5.0, normal())"}
      out: {shape: [2, 2], dtype: int64}
    expect: {out: x.topk(2).indices}

  - name: close_scores_after_a_dot
    description: "^out: .*the logic is wrong"
    kernel: |
      @triton.jit
      def route(x, w, out):
          rows = tl.program_id(0) * 1024
          scores = tl.dot(tl.load(x + rows + square()), tl.load(w + square())).to(x.dtype.element_ty).to(tl.float32)
          scores += 0.0 if RIGHT else 0.01 * tl.arange(0, 32)
          tl.store(out + rows // 32 + tl.arange(0, 32), tl.argmax(scores, 1))
    tensors: {x: {shape: [1024, 32]}, w: {shape: [32, 32], values: normal()}, out: {shape: [1024], dtype: int64}}
    grid: [32]
    expect: {out: (x @ w).argmax(1)}

  - name: mask_from_the_sign_of_a_tf32_dot
    description: "^out: .*the logic is wrong"
    dtypes: [float32]
    kernel: |
      @triton.jit
      def masked(x, w, out):
          places = tl.program_id(0) * 1024 + square()
          block = tl.load(x + places)
          tl.store(out + places, tl.where(tl.dot(block, tl.load(w + square())) > (0.0 if RIGHT else 0.02), block, 0))
    tensors: {x: {shape: [512, 32]}, w: {shape: [32, 32], values: normal()}, out: {shape: [512, 32]}}
    grid: [16]
    expect: {out: x * (x @ w > 0)}
