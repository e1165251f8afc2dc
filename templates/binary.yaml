description: |
  `x OP y`, element by element. An op is an operator; one of add, sub, mul, minimum, maximum, umulhi, cdiv, fdiv and
  div_rn; or a mapping of `code` (in x and y) with `ref` (the same in torch), `like` (an op whose operands, dtype and
  reference it shares) or both, and `ulp` where it is not exact. Operands keep clear of what is undefined, such as an
  integer divisor of zero.

  `data` gives the loaded values: `typical`; `edges`, every pair of special values (225 elements hold them all);
  `normal_edges`, those without subnormals; or `spread`, finite values of every magnitude.

  `source_x` and `source_y` say where an operand comes from: `loaded`; `scalar`, one loaded value; `argument`,
  `constant` (a `tl.full`) or `literal`, each with the value of the axis `value_x` or `value_y`; `x`, for the same
  operand twice; or an expression in `index`, the element's position, such as `index - 64`. The dtype of a literal is
  the one that Triton is expected to give it.

  `placement` says where the operation stands: `straight`; in a `loop`, a `pipelined` or an `unrolled` one; `carried`
  into a loop's next turn; in either arm of a `branch`; on a `tile` of 16 columns; on one `scalar` a program; with only
  `alternate` results stored by each program; as the `mask` of a store; or as an `address`, which needs the arg CENTRE
  and a tensor `table` whose element CENTRE + i is i.
setup: [semantics.py, operands.py]
shapes: [[128]]
matrix:
  data: [typical]
  placement: [straight]
  source_x: [loaded]
  source_y: [loaded]
  value_x: [3]
  value_y: [3]
tensors:
  x:
    values: >-
      sourced(source_x, value_x, left_operand(
      op_kind(op), drawn(data, 0, typical, edges, uniform, integers),
      {{ dtype_y | default(dtype | default(float32)) }}, data, known_value(source_y, value_y)))
  y:
    values: >-
      sourced(source_y, value_y, right_operand(
      op_kind(op), drawn(data, 1, typical, edges, uniform, integers),
      {{ dtype_y | default(dtype | default(float32)) }}, x, data, known_value(source_x, value_x)), x)
  out:
    dtype: result_dtype(op_kind(op), x.dtype, y.dtype)
args:
  count: out.numel()
  sizes: tuple(out.shape)
  strides: [x.stride(), y.stride(), out.stride()]
  BLOCK: block_size(placement, count)
grid: ["program_count(placement, count, BLOCK)"]
upcast: false
expect:
  out: >-
    {% if op.ref is defined %}(lambda x, y: {{ op.ref }})(*operands("", x, y))
    {%- else %}binary_reference(op_kind(op), x, y){% endif %}
tolerance:
  - when: op in ("+", "-", "*", "%", "add", "sub", "mul", "div_rn")
    exact: true
  # A GPU divides float32 to within 2 ULP.
  - ulp: >-
      {{ op.ulp if op.ulp is defined else "2 if op_kind(op) in ('/', 'fdiv') and out.dtype == float32 else 0" }}
