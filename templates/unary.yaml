description: >-
  `OP x`, element by element. An op is an operator (exact), the name of a function that Triton and torch share
  (within 8 ULP), or a mapping of `code` and `ref` (both in x), with `ulp` where it is not exact.
setup: semantics.py
shapes: [[128]]
tensors:
  x: {}
  out: {dtype: x.dtype}
args:
  count: out.numel()
  sizes: tuple(out.shape)
  strides: [x.stride(), out.stride()]
  BLOCK: min(triton.next_power_of_2(max(count, 1)), 1024)
grid: ["triton.cdiv(count, BLOCK)"]
upcast: false
expect:
  out: >-
    {% if op.ref is defined or (op ~ "").isidentifier() -%}
    (lambda x: {{ op.ref | default("torch." ~ op ~ "(x)") }})(x.double() if x.is_floating_point() else x)
    {%- else %}unary_reference(op, x){% endif %}
tolerance:
  - when: op in ("+", "-")
    exact: true
  - ulp: >-
      {{ op.ulp | default(8 if op.code is undefined and (op ~ "").isidentifier() else 0) }}
