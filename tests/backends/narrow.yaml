specrun: 1
description: bfloat16 and float8. A GPU passes each right case and fails each wrong one, and so must the interpreter.
defaults:
  setup: |
    @triton.jit
    def add(a, b):
        return a + b

    @triton.jit
    def later(value, index, other, other_index):
        return other, other_index
tests:
  - name: elementwise
    description: Each wrong twin rounds in one place more, less or otherwise.
    matrix:
      op:
        chain: {right: (x + y) - z, wrong: (x.to(tl.float32) + y) - z, ref: (x + y) - z}
        fused: {right: x * y + z, wrong: x * (y + (z / x).to(x.dtype)), ref: x.double() * y + z}
        fused_second: {right: z - x * y, wrong: x * ((z / x).to(x.dtype) - y), ref: z - x.double() * y}
        two_products: {right: x * y + y * z, wrong: y * (x + z), ref: x.double() * y + y * z}
        fma: {right: "tl.fma(x, y, z)", wrong: "tl.fma(x, z, y)", ref: x.double() * y + z}
        literal: {right: x * 0.1, wrong: x.to(tl.float32) * 0.1, ref: x * x.new_tensor(0.1)}
        scalar: {right: x * third, wrong: x * (1 / 3), ref: x * 0.33203125}
        quotient: {right: "tl.div_rn(x.to(tl.float32), y.to(tl.float32))", wrong: x * (1 / y).to(x.dtype), ref: x / y}
        comparison: {right: "tl.where(x < y, -x, z)", wrong: "tl.where(x > y, -x, z)", ref: "(-x).where(x < y, z)"}
        clamp: {right: "tl.clamp(x, -0.5, 1.0)", wrong: "tl.maximum(x, -0.5)", ref: "x.clamp(-0.5, 1)"}
        toward_zero:
          right: (x.to(tl.float32) * y).to(tl.bfloat16, "rtz")
          wrong: (x.to(tl.float32) * y).to(tl.bfloat16)
          ref: ((x.float() * y).view(torch.int32) & -65536).view(torch.float32)
        saturating:
          right: (x * 512).to(tl.float8e4nv)
          wrong: (x * 512).to(tl.float8e5)
          ref: (x * 512).clamp(-448, 448).to(torch.float8_e4m3fn)
        other:
          right: tl.load(x_at, mask=i < 9, other=0.3)
          wrong: tl.load(x_at, mask=i < 9, other=0.0)
          ref: x.where(torch.arange(256) < 9, 0.3)
      variant: [right, wrong]
    kernel: |
      @triton.jit
      def elementwise(x, y, z, out, third: tl.bfloat16):
          i = tl.arange(0, 256)
          x_at = x + i
          x, y, z = tl.load(x_at), tl.load(y + i), tl.load(z + i)
          tl.store(out + i, {{ op[variant] }})
    args: {third: 1 / 3}
    tensors:
      x: &block {shape: [256], dtype: bfloat16, values: normal()}
      y: *block
      z: *block
      out: {shape: [256], dtype: bfloat16}
    upcast: false
    expect: {out: "({{ op.ref }}).to(torch.bfloat16)"}
    tolerance: {exact: true}

  - name: unfused
    matrix:
      variant: {right: false, wrong: true}
    kernel: |
      @triton.jit
      def unfused(x, out):
          i = tl.arange(0, 256)
          tl.store(out + i, tl.load(x + i) * 3 - 1)
    options: {enable_fp_fusion: variant}
    tensors: {x: *block, out: {shape: [256], dtype: bfloat16}}
    upcast: false
    expect: {out: x * 3 - 1}
    tolerance: {exact: true}

  - name: tiny_addend
    description: The product is a tie, and an addend that float64 would lose decides it.
    kernel: |
      @triton.jit
      def fma(x, out):
          tl.store(out, tl.fma(tl.load(x), tl.load(x + 1), tl.load(x + 2)))
    tensors:
      x: {dtype: bfloat16, shape: [3], values: [17, 17, 2**-100]}
      out: {shape: [], dtype: bfloat16}
    expect: {out: 290}
    tolerance: {exact: true}

  - name: along_an_axis
    description: Every partial sum is exact, in any order.
    matrix:
      op:
        sum: {right: "tl.sum(x, 0)[None, :]", wrong: "tl.sum(x, 1)[None, :]", ref: "x.sum(0, True)"}
        all: {right: "tl.sum(x, keep_dims=True)", wrong: "tl.max(x, keep_dims=True)", ref: x.sum()}
        own: {right: "tl.reduce(x, 1, add, True)", wrong: "tl.reduce(x, 0, add, True)", ref: "x.sum(1, True)"}
        argmin: {right: "tl.argmin(x, 1)[:, None]", wrong: "tl.argmax(x, 1)[:, None]", ref: "x.argmin(1, True)"}
        cumsum: {right: "tl.cumsum(x, 0, True)", wrong: "tl.cumsum(x, 0)", ref: x.flip(0).cumsum(0).flip(0)}
        scan: {right: "tl.associative_scan(x, 1, add)", wrong: "tl.associative_scan(x, 0, add)", ref: x.cumsum(1)}
        pairs:
          right: tl.associative_scan((x, at), 1, later)[0]
          wrong: tl.associative_scan((x, at), 1, later)[1]
          ref: x
      variant: [right, wrong]
    kernel: |
      @triton.jit
      def along(x, out):
          at = tl.arange(0, 64).reshape(8, 8)
          x = tl.load(x + at)
          tl.store(out + at, {{ op[variant] }})
    tensors:
      x: {shape: [8, 8], dtype: bfloat16, values: "integers(-3, 5)"}
      out: {shape: [8, 8], dtype: float32}
    expect: {out: "({{ op.ref }}).expand(8, 8).float()"}
    tolerance: {atol: 0}

  - name: long_sum
    description: From left to right, a sum of ones stalls at 256.
    matrix:
      variant: {right: "tl.reduce(tl.load(x + tl.arange(0, 512)), 0, add)", wrong: total}
    kernel: |
      @triton.jit
      def long_sum(x, out):
          total = tl.zeros([], tl.bfloat16)
          {% if variant == "total" %}
          for i in range(512):
              total += tl.load(x + i)
          {% endif %}
          tl.store(out, {{ variant }})
    tensors:
      x: {shape: [512], dtype: bfloat16, values: 1}
      out: {shape: [], dtype: bfloat16}
    expect: {out: 512}

  - name: dot
    dtypes: [bfloat16, float8s]
    matrix:
      variant: {right: y, wrong: y.T}
    kernel: |
      @triton.jit
      def dot(x, y, out):
          at = tl.arange(0, 4096).reshape(64, 64)
          x, y = tl.load(x + at), tl.load(y + at)
          tl.store(out + at, tl.dot(x, {{ variant }}))
    tensors:
      x: &square {shape: [64, 64], values: "integers(-4, 5)"}
      y: *square
      out: {shape: [64, 64], dtype: float32}
    expect: {out: x.double() @ y.double()}

  - name: atomic
    description: Lanes share their addresses. Each addition rounds, so ones are lost beside 256.
    matrix:
      variant: {right: 64, wrong: 256}
    kernel: |
      @triton.jit
      def count(out, old):
          i = tl.arange(0, 32)
          tl.store(old + i, tl.atomic_add(out + i % 2, 1.0, mask=i < 31), mask=i < 31)
    tensors:
      out: {shape: [2], dtype: bfloat16, values: variant}
      old: {shape: [31], dtype: bfloat16, role: out}
    expect: {out: "[variant + 16, variant + 15]"}
    assert: after.old[::2].sort()[0].tolist() == list(range(variant, variant + 16))
    tolerance: {exact: true}

  - name: padded_with_nan
    matrix:
      variant: {right: "'nan'", wrong: "'zero'"}
    kernel: |
      @triton.jit
      def padded(x, out):
          block = tl.make_tensor_descriptor(x, [8, 8], [8, 1], [16, 8], {{ variant }}).load([0, 0])
          tl.store(out + tl.arange(0, 16), tl.sum((block != block).to(tl.int32), 1))
    tensors:
      x: {shape: [8, 8], dtype: bfloat16, values: normal()}
      out: {shape: [16], dtype: int32}
    expect: {out: "[0] * 8 + [8] * 8"}

  - name: negative_zero_is_false
    kernel: |
      @triton.jit
      def branch(x, out):
          if tl.load(x):
              tl.store(out, 1)
          else:
              tl.store(out, 2)
    tensors:
      x: {shape: [], dtype: bfloat16, values: -0.0}
      out: {shape: [], dtype: int32}
    expect: {out: 2}

  - name: printed
    kernel: |
      @triton.jit
      def show(x):
          tl.device_print("value", tl.load(x))
    tensors:
      x: {shape: [], dtype: bfloat16, values: -38.5}
    assert: "'-38.5' in stdout"

  - name: in_doubt
    matrix:
      op:
        order: {code: "tl.sum(x, 0)", ref: x.sum(0)}
        order_and_a_bug: {code: "tl.sum(x, 0) * 1.25", ref: x.sum(0)}
        constant: {code: "tl.max(x * 1e-7, 0)", ref: x.amax(0) * 1e-7}
        constant_without_effect: {code: "tl.max(x + 1e-7, 0)", ref: x.amax(0) + 1e-7}
    kernel: |
      @triton.jit
      def columns(x, out):
          x = tl.load(x + tl.arange(0, 4096).reshape(64, 64))
          tl.store(out + tl.arange(0, 64), {{ op.code }})
    tensors:
      x: {shape: [64, 64], dtype: bfloat16, values: normal()}
      out: {shape: [64], dtype: bfloat16}
    expect: {out: "{{ op.ref }}"}
    tolerance: {ulp: 1}

  - name: too_large_to_interpret
    kernel: |
      @triton.jit
      def many_programs(x, out):
          tl.store(out, tl.load(x) + 1, mask=tl.program_id(0) == 0)
    tensors:
      x: {shape: [], dtype: bfloat16}
      out: {shape: [], dtype: bfloat16}
    grid: [2**24]
    timeout: 30
    skip: {when: target != "interpreter", reason: a GPU has time for it}
    expect: {out: x + 1}
