description: >-
  The sum, max or min of each row of a matrix, computed in 32 bits or more. With the axis `accumulate` true, it is
  added to an output that starts at 1.
ops: [sum]
shapes: [[37, 129]]
matrix:
  accumulate: [false]
setup: |
  def neutral(op, dtype):
      if op == "sum":
          return 0
      if dtype.is_floating_point:
          return -math.inf if op == "max" else math.inf
      bits = 8 * dtype.itemsize - dtype.is_signed
      return 2**bits - 1 if op == "min" else -(2**bits) if dtype.is_signed else 0
tensors:
  x: {}
  out:
    shape: shape[:1]
    # Where it is overwritten, a start that no row's result comes near.
    values: 1 if accumulate else lowest
args:
  row_stride, column_stride: x.stride()
  out_stride: out.stride(0)
  columns: shape[1]
  NEUTRAL: neutral(op, x.dtype)
  BLOCK: triton.next_power_of_2(columns)
grid: ["shape[0]"]
expect:
  out: x.{{ "sum" if op == "sum" else "a" ~ op }}(dim=1) + accumulate
tolerance:
  when: op != "sum" and not accumulate
  exact: true
