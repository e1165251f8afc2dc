specrun: 1
description: Each entry has a right and a wrong variant, and the script of each must end as the case does.
defaults:
  matrix:
    variant: [right, wrong]
tests:
  - name: stray_write
    layouts: [padded]
    kernel: |
      @triton.jit
      def fill(out, pitch):
          i = tl.arange(0, 8)
          tl.store(out + tl.program_id(0) * pitch + i, 1, mask=i < {{ 5 if variant == "right" else 6 }})
    tensors:
      out: {shape: [3, 5], dtype: int16}
    args: {pitch: out.stride(0)}
    grid: 3
    expect: {out: 1}

  - name: stray_read_under_a_maximum
    kernel: |
      @triton.jit
      def max(x, out):
          i = tl.arange(0, 16)
          values = tl.load(x + i, mask=i < {{ 15 if variant == "right" else 16 }}, other=-1e30)
          tl.store(out, tl.max(tl.where(values == values, values, -1e30)))
    tensors:
      x: {shape: [15], layout: misaligned}
      out: {shape: []}
    expect: {out: x.max()}

  - name: input_changed
    description: The spec takes names that the script's helpers would have.
    setup: |
      STEP = 2
      def unused_helper():
          return 1
    kernel: |
      @triton.jit
      def check(tensor, check, STEP: tl.constexpr):
          i = tl.arange(0, 8)
          tl.store(check + i, tl.load(tensor + i * STEP))
          {{ "tl.store(tensor, 7)" if variant == "wrong" else "pass" }}
    tensors:
      tensor: {shape: [8], layout: strided, values: edges()}
      check: {shape: [8]}
    args: {STEP: STEP}
    expect: {check: tensor}
    tolerance: {exact: true}

  - name: unwritten_under_an_assert
    kernel: |
      @triton.jit
      def number(out):
          i = tl.arange(0, 8)
          tl.store(out + i, 60 + i, mask=i < {{ 8 if variant == "right" else 7 }})
    tensors:
      out: {shape: [8], dtype: int8, role: out}
    assert: out > 0

  - name: false_assertion
    kernel: |
      @triton.jit
      def swap(x):
          print("swapping")
          i = tl.arange(0, 8)
          tl.store(x + i, tl.load(x + {{ "7 - i" if variant == "right" else "i" }}))
    tensors:
      x: {shape: [8], dtype: uint8, values: "integers(0, highest)", role: inout}
    assert: ["'swapping' in stdout", "x == before.x.flip(0)"]

  - name: default_bound
    description: The sum cancels, so only the reference's sensitivity lets the right one pass.
    kernel: |
      @triton.jit
      def total(x, out):
          tl.store(out, tl.sum(tl.load(x + tl.arange(0, 256))) + {{ 0 if variant == "right" else 9 }})
    tensors:
      x: {shape: [256], values: "(lambda v: v - v.mean())(normal(0, 1000))"}
      out: {shape: []}
    expect: {out: x.sum()}

  - name: stated_bounds
    matrix:
      variant: [right, wrong]
      op: {scale: {by: 1.01}}
    kernel: |
      @triton.jit
      def scale(x, a, b, c, factor, KIND: tl.constexpr):
          i = tl.arange(0, 64)
          values = tl.load(x + i).to(KIND)
          tl.store(a + i, values * 1.001)
          tl.store(b + i, tl.where(i == 3, 0, values))
          tl.store(c + i, values * factor)
    tensors:
      x: {shape: [64], dtype: float16, values: "uniform(1, 2)"}
      a: {shape: x.shape, dtype: x.dtype}
      b: {shape: x.shape}
      c: {shape: x.shape}
    args:
      factor: op.by if variant == "right" else 1.03
      KIND: float32
      halves: [x, x.view(2, 32)]
    expect: {a: x, b: "halves[1].flatten()", c: before.x}
    tolerance:
      - {output: a, ulp: 3}
      - {output: b, rtol: 1e-6, max_mismatched_ratio: 0.02}
      - {when: "target == 'hip' and op == 'scale'", exact: true}
      - {rms: 0.02 * x.max() / x.max()}

  - name: helpers_frozen
    setup: |
      {% for step in range(12) %}
      def step{{ step }}(values):
          return {{ "step%d(values)" % (step - 1) if step else "values" }} + 1
      {% endfor %}
    kernel: |
      @triton.jit
      def bump(x, out, amount):
          i = tl.arange(0, 8)
          tl.store(out + i, tl.load(x + i) + amount)
    tensors:
      x: {shape: [8], dtype: int32, values: step11(typical() // 2)}
      out: {shape: [8], dtype: int32}
    args:
      amount: step2(0 if variant == "right" else 1)
    expect: {out: step2(x)}

  - name: named_kernel
    kernel: own_kernels.py:copy
    tensors:
      x: {shape: [4, 8], layout: transposed, values: "torch.randn(4, 8) + arange()"}
      out: {shape: [4, 8]}
    args:
      row, column: x.stride() if variant == "right" else (8, 1)
      BLOCK: 1  # the heuristic's to supply
    grid: [4]
    expect: {out: x}

  - name: one_config
    kernel: |
      @triton.autotune([triton.Config({"BLOCK": 8}), triton.Config({"BLOCK": 16})], key=[])
      @triton.jit
      def ones(out, BLOCK: tl.constexpr):
          i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
          tl.store(out + i, 1, mask=i < 24)
    tensors:
      out: {shape: [24], dtype: bool}
    grid: "lambda meta: ((31 if variant == 'right' else 24) + 1) // meta['BLOCK']"
    expect: {out: true}

  - name: cold_call
    kernel: |
      @triton.autotune(
          [triton.Config({}), triton.Config({}, num_warps=2)], key=[], reset_to_zero={{ ["out"] if variant == "right" else None }}
      )
      @triton.jit
      def count(out):
          tl.atomic_add(out, 1)
    tensors:
      out: {shape: [], values: 0}
    expect: {out: 1}

  - name: compile_error
    kernel: |
      @triton.jit
      def refuse(BLOCK: tl.constexpr):
          tl.static_assert({{ "BLOCK" if variant == "right" else "BLOKC" }} > 4, "block too small")
    args: {BLOCK: 2}
    raises: {when: "target != 'hip'", type: CompilationError, match: block too small}

  - name: instruction
    kernel: |
      @triton.jit
      def muli(x):
          tl.store(x, tl.load(x) {{ "*" if variant == "right" else "+" }} 3)
    tensors:
      x: {shape: [], dtype: int32, role: scratch}
    ir: {stage: ttir, contains: arith.muli, count: 1}

  - name: raised_by_a_call
    setup: |
      def refuse(x):
          raise {{ "ValueError" if variant == "right" else "KeyError" }}("odd size")
    tensors:
      x: {shape: [3]}
    call: refuse(x)
    raises: {type: ValueError, match: odd}

  - name: allocated_by_a_call
    setup: |
      from own_kernels import copy

      def twice(x):
          out = torch.empty_like(x)
          copy[({{ 4 if variant == "right" else 3 }},)](x, out, 8, 1)
          return {"copy": out, "parts": (x.double() * 1.0001, 2)}
    tensors:
      x: {shape: [4, 8]}
      result["parts"][0]: {dtype: float64}
    call: twice(x)
    expect:
      result: "{'copy': x, 'parts': (x, 2)}"
    tolerance: {output: "result['parts']", rtol: 1e-3}

  - name: gradient
    layouts: [strided]
    setup: |
      @triton.jit
      def product(a, b, out, a_step, b_step):
          i = tl.arange(0, 16)
          tl.store(out + i, tl.load(a + i * a_step) * tl.load(b + i * b_step))

      def times(a, b, b_step):
          out = torch.empty(16, device=device)
          product[(1,)](a, b, out, a.stride(0), b_step)
          return out

      class Square(torch.autograd.Function):
          @staticmethod
          def forward(ctx, x):
              ctx.save_for_backward(x)
              return times(x, x, x.stride(0))

          @staticmethod
          def backward(ctx, dy):
              return 2 * times(ctx.saved_tensors[0], dy, {{ "dy.stride(0)" if variant == "right" else 0 }})
    tensors:
      x: {shape: [16], grad: true}
    call: Square.apply(x)
    expect: {result: x * x}
    assert: x.grad.isfinite()

  - name: crash
    waive: {check: vacuous, reason: it needs no kernel}
    description: The kernel cannot be run to learn what the script needs.
    setup: |
      import os

      def negated(x):
          {{ "os._exit(3)" if variant == "wrong" else "pass" }}
          return -x
    tensors:
      x: {shape: [4]}
    call: negated(x)
    expect: {result: -x}

  - name: refused_by_the_compiler
    kernel: |
      @triton.jit
      def halve(x, out):
          value = tl.load(x)
          if value > 0:
              value = value {{ "//" if variant == "right" else "/" }} 2
          tl.store(out, value)
    tensors:
      x: {shape: [], dtype: int32, values: 8}
      out: {shape: [], dtype: int32}
    expect: {out: 4}

  - name: gradient_cut
    waive: {check: vacuous, reason: it needs no kernel}
    setup: |
      def double(x):
          return 2 * x{{ ".detach()" if variant == "wrong" }}
    tensors:
      x: {shape: [4], grad: true}
    call: double(x)
    expect: {result: 2 * x}

  - name: reference_reads_an_output
    kernel: |
      @triton.jit
      def normalise(x, scale, out):
          values = tl.load(x + tl.arange(0, 8))
          peak = tl.max({{ "tl.abs(values)" if variant == "right" else "values" }})
          tl.store(scale, peak)
          tl.store(out + tl.arange(0, 8), values / peak)
    tensors:
      x: {shape: [8], values: arange() - 5}
      scale: {shape: []}
      out: {shape: [8]}
    expect: {scale: x.abs().max(), out: x / after.scale}

  - name: arg_changed
    kernel: |
      @triton.jit
      def take(table, out):
          tl.store(out, tl.load(table))
          {{ "tl.store(table + 1, 0)" if variant == "wrong" else "pass" }}
    tensors:
      out: {shape: []}
    args: {table: "torch.rand(2, device=device)"}
    expect: {out: "table[0]"}

  - name: cache_damaged
    kernel: |
      @triton.jit
      def update(cache):
          tl.store(cache, 3.0)
          tl.store(cache + 1, tl.load(cache + 1) * {{ 1.0 if variant == "right" else 1.000001 }})
    tensors:
      cache: {values: [1.0, 2.0]}
    expect: {cache: "cache.index_fill(0, torch.tensor(0), 3)"}

  - name: masked_result
    setup: |
      @triton.jit
      def fill(out):
          i = tl.arange(0, 8)
          tl.store(out + i, i + 1, mask=i < {{ 5 if variant == "right" else 4 }})

      def filled():
          fill[(1,)](out := torch.empty(8, device=device))
          return out
    tensors: {result: {mask: torch.arange(8) < 5}}
    call: filled()
    expect: {result: "torch.arange(1.0, 6)"}
    tolerance: {rms: 0.01}
    assert: after.result[0] == 1

  - name: four_bits
    kernel: |
      @triton.jit
      def halve(w, scale, halved, new_scale, tie):
          i = tl.arange(0, 4)
          codes = tl.load(w + i)
          tl.store(halved + i, {{ "codes" if variant == "right" else "codes << 4 | codes >> 4" }})
          tl.store(new_scale, tl.load(scale) - 1)
          tl.store(tie, 3)  # where the reference rounds 2.5 to even
    tensors:
      w: {dtype: float4_e2m1fn_x2, values: [-0.0, 0, 1, -1.5, 6, 2, 0.5, -4]}
      scale: {shape: [], dtype: float8_e8m0fnu, values: 4}
      halved: {shape: [4], dtype: float4_e2m1fn_x2}
      new_scale: {shape: [], dtype: float8_e8m0fnu}
      tie: {shape: [], dtype: int8}
    expect:
      tie: (scale.double() - 1.5).round()
      new_scale: scale.double() / 2
      halved: unpack4(w) * scale.double() / 2 / after.new_scale.double() + 0
