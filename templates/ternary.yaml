description: >-
  A function of three operands, element by element: `fma` (x * y + z, rounded once), `clamp` (x between y and z, NaN
  included) or `where` (x where z holds, else y).
  An op may also be a mapping of `code` (in x, y and z) with `ref` (the same in
  torch), `like` (one of those three, whose operands and reference it shares) or both, and `ulp` where it is not exact.
  The axes `data`, `placement`, `source_*` and `value_*` are those of `binary`; 3,375 elements hold every triple of
  `edges`.
setup: [semantics.py, operands.py]
ops: [fma]
shapes: [[128]]
matrix:
  data: [typical]
  placement: [straight]
  source_x: [loaded]
  source_y: [loaded]
  source_z: [loaded]
  value_x: [3]
  value_y: [-1]
  value_z: [1]
tensors:
  x:
    values: sourced(source_x, value_x, drawn(data, 0, typical, edges, uniform, integers))
  y:
    values: sourced(source_y, value_y, lower_bound(op_kind(op), drawn(data, 1, typical, edges, uniform, integers)), x)
  z:
    dtype: >-
      {{ dtype_z | default(bool if op.like | default(op) == "where" else dtype | default(float32)) }}
    values: >-
      sourced(source_z, value_z, upper_bound(op_kind(op), drawn(data, 2, typical, edges, uniform, integers), y), x)
  out:
    dtype: ternary_dtype(op_kind(op), x.dtype, y.dtype, z.dtype)
args:
  count: out.numel()
  sizes: tuple(out.shape)
  strides: [x.stride(), y.stride(), z.stride(), out.stride()]
  BLOCK: block_size(placement, count)
grid: ["program_count(placement, count, BLOCK)"]
upcast: false
expect:
  out: >-
    {% if op.ref is defined %}(lambda x, y, z: {{ op.ref }})(*map(wide, (x, y, z)))
    {%- else -%}
    ternary_reference(op_kind(op), x, y, z, {{ "after.out" if op.like | default(op) == "clamp" else None }})
    {%- endif %}
tolerance:
  - when: op in ("fma", "where")
    exact: true
  - ulp: "{{ op.ulp | default(0) }}"
