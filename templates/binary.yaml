description: >-
  `x OP y`, element by element. An op is an operator, the name of a function that Triton and torch share, or a
  mapping of `code` and `ref` (both in x and y), with `ulp` where it is not exact.
setup: semantics.py
shapes: [[128]]
tensors:
  x:
    values: left_operand(str(op), typical(), {{ dtype_y | default(dtype | default(float32)) }})
  y:
    values: right_operand(str(op), typical(), {{ dtype_y | default(dtype | default(float32)) }}, x)
  out:
    dtype: result_dtype(str(op), x.dtype, y.dtype)
args:
  count: out.numel()
  sizes: tuple(out.shape)
  strides: [x.stride(), y.stride(), out.stride()]
  BLOCK: min(triton.next_power_of_2(max(count, 1)), 1024)
grid: ["triton.cdiv(count, BLOCK)"]
upcast: false
expect:
  out: >-
    {% if op.ref is defined %}(lambda x, y: {{ op.ref }})(*operands("", x, y))
    {%- elif (op ~ "").isidentifier() %}torch.{{ op }}(*operands("", x, y))
    {%- else %}binary_reference(op, x, y){% endif %}
tolerance:
  - when: op in ("+", "-", "*", "%")
    exact: true
  # A GPU divides float32 to within 2 ULP.
  - ulp: >-
      {{ op.ulp if op.ulp is defined else "2 if op == '/' and out.dtype == float32 else 0" }}
