description: >-
  `OP x`, element by element. An op is an operator or abs (exact), the name of a function that Triton and torch share
  (within 8 ULP), or a mapping of `code` and `ref` (both in x; by default the function that the label names), with
  `ulp` where it is not exact. The axes `data`, `source_x`, `value_x` and `placement` are those of `binary`.
setup: [semantics.py, operands.py]
shapes: [[128]]
matrix:
  data: [typical]
  placement: [straight]
  source_x: [loaded]
  value_x: [3]
tensors:
  x:
    values: sourced(source_x, value_x, drawn(data, 0, typical, edges, uniform, integers))
  out: {dtype: x.dtype}
args:
  count: out.numel()
  sizes: tuple(out.shape)
  strides: [x.stride(), out.stride()]
  BLOCK: block_size(placement, count)
grid: ["program_count(placement, count, BLOCK)"]
upcast: false
expect:
  out: >-
    {% if op.ref is defined or ((op ~ "").isidentifier() and op != "abs") -%}
    (lambda x: {{ op.ref | default("torch." ~ op ~ "(x)") }})(x.double() if x.is_floating_point() else x)
    {%- else %}unary_reference(op_kind(op), x){% endif %}
tolerance:
  - when: op in ("+", "-", "abs")
    exact: true
  - ulp: >-
      {{ op.ulp | default(8 if op.code is undefined and (op ~ "").isidentifier() else 0) }}
