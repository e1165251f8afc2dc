specrun: 1
tests:
  - name: int4_product
    description: Eight signed weights to an int32, along K.
    matrix: {bug: [none, swapped_nibbles, no_sign_extension], K: [32]}
    dtypes: [float16]
    kernel: |
      @triton.jit
      def int4_product(x, packed, out, K: tl.constexpr):
          k, n = tl.arange(0, K)[:, None], tl.arange(0, 8)
          nibbles = tl.load(packed + k // 8 * 8 + n) >> 4 * (k % 8{{ " ^ 1" if bug == "swapped_nibbles" }}) & 15
          weights = {{ "nibbles" if bug == "no_sign_extension" else "(nibbles ^ 8) - 8" }}
          tl.store(out + n, tl.sum(tl.load(x + k).to(tl.float32) * weights, 0))
    tensors:
      x: {shape: [K]}
      w: {shape: [K, 8], dtype: int8, values: "integers(-8, 8)"}
      packed: {dtype: int32, values: "pack4(w, dim=0)"}
      out: {shape: [8]}
    expect: {out: x @ w.to(x.dtype)}

  - name: mx_dequantise
    matrix: {bug: [none, swapped_nibbles, no_sign, bias_off_by_one, next_scale, rounds_in_float16]}
    dtypes: [bfloat16]
    kernel: |
      @triton.jit
      def mx_dequantise(w, scales, out):
          i = tl.program_id(0) * 64 + tl.arange(0, 64)
          code = (tl.load(w + i // 2) >> 4 * ({{ "1 - " if bug == "swapped_nibbles" }}i % 2)).to(tl.int32) & 15
          size = code & 7
          value = tl.where(size < 4, size * 0.5, tl.where(size < 7, size - 2.0, 6.0))
          {% if bug != "no_sign" %}
          value = tl.where(code < 8, value, -value)
          {% endif %}
          exponent = tl.load(scales + i // 32{{ " + 1" if bug == "next_scale" }}).to(tl.float32) - {{ 128 if bug == "bias_off_by_one" else 127 }}
          tl.store(out + i, (value * tl.exp2(exponent)){{ ".to(tl.float16)" if bug == "rounds_in_float16" }})
    tensors:
      w: {shape: [4, 32], dtype: float4_e2m1fn_x2}
      scales: {shape: [4, 2], dtype: float8_e8m0fnu, values: "2.0 ** integers(-40, 40)"}
      out: {shape: [4, 64]}
    grid: [4]
    expect:
      out: unpack4(w) * scales.double().repeat_interleave(32, 1)

  - name: mx_quantise
    description: Both dtypes as outputs. Halves go away from zero, and a zero has no sign.
    matrix: &bugs {bug: [none, swapped_nibbles, truncates, scale_twice_as_large, last_byte_unwritten]}
    dtypes: [bfloat16]
    setup: &quantiser |
      @triton.jit
      def code_of(value):
          size, up = tl.minimum(tl.abs(value), 6.0), {{ 0.0 if bug == "truncates" else 0.5 }}
          steps = tl.where(size < 2, size * 2, tl.where(size < 4, size + 2, size / 2 + 4))
          code = tl.floor(steps + up).to(tl.int32)
          return code | tl.where((value < 0) & (code > 0), 8, 0)

      @triton.jit
      def mx_quantise(x, q, scales):
          i = tl.program_id(0) * 16 + tl.arange(0, 16)
          first, second = tl.load(x + 2 * i).to(tl.float32), tl.load(x + 2 * i + 1).to(tl.float32)
          largest = tl.maximum(tl.max(tl.maximum(tl.abs(first), tl.abs(second))), 1e-20)
          exponent = (largest.to(tl.int32, bitcast=True) >> 23) - {{ 1 if bug == "scale_twice_as_large" else 2 }}
          step = (exponent << 23).to(tl.float32, bitcast=True)
          low, high = code_of(first / step), code_of(second / step)
          tl.store(q + i, {{ "high | low << 4" if bug == "swapped_nibbles" else "low | high << 4" }}, mask=i < {{ 127 if bug == "last_byte_unwritten" else 128 }})
          tl.store(scales + tl.program_id(0), exponent)

      def quantised(x):
          q = torch.empty(8, 16, dtype=torch.float4_e2m1fn_x2, device=x.device)
          scales = torch.empty(8, 1, dtype=torch.uint8, device=x.device)
          mx_quantise[(8,)](x.contiguous(), q.view(torch.uint8), scales)
          return q, scales.view(torch.float8_e8m0fnu)

      def scales_of(x):
          return 2 ** (x.double().abs().amax(1, keepdim=True).clamp_min(1e-20).log2().floor() - 2)
    kernel: mx_quantise
    tensors:
      x: {shape: [8, 32]}
      q: {shape: [8, 16], dtype: float4_e2m1fn_x2}
      scales: {shape: [8, 1], dtype: float8_e8m0fnu}
    grid: [8]
    expect:
      scales: scales_of(x)
      q: x / after.scales.double()

  - name: mx_quantise_call
    matrix: *bugs
    dtypes: [bfloat16]
    setup: *quantiser
    tensors: {x: {shape: [8, 32]}}
    call: quantised(x)
    expect:
      result[0], result[1]: pack4(x / scales_of(x), float4_e2m1fn_x2), scales_of(x).to(float8_e8m0fnu)

  - name: scaled_dot
    matrix: {bug: [none, scales_swapped]}
    kernel: |
      @triton.jit
      def scaled_dot(a, a_scale, b, b_scale, out):
          rows, k, blocks = tl.arange(0, 32), tl.arange(0, 32), tl.arange(0, 2)
          left, right = tl.load(a + rows[:, None] * 32 + k), tl.load(b + rows * 32 + k[:, None])
          one, other = tl.load(a_scale + rows[:, None] * 2 + blocks), tl.load(b_scale + rows[:, None] * 2 + blocks)
          {% if bug == "scales_swapped" %}
          one, other = other, one
          {% endif %}
          tl.store(out + rows[:, None] * 32 + rows, tl.dot_scaled(left, one, "e2m1", right, other, "e2m1"))
    tensors:
      a: {shape: [32, 32], dtype: float4_e2m1fn_x2}
      b: {shape: [32, 32], dtype: float4_e2m1fn_x2}
      a_scale: {shape: [32, 2], dtype: float8_e8m0fnu}
      b_scale: {shape: [32, 2], dtype: float8_e8m0fnu}
      out: {shape: [32, 32]}
    expect:
      out: >-
        (unpack4(a) * a_scale.double().repeat_interleave(32, 1))
        @ (unpack4(b) * b_scale.double().repeat_interleave(32, 1)).T
