description: "`x.to(dtype_out)`, element by element; with the axis `bitcast` true, the bits are kept."
setup: semantics.py
dtypes: {x: [float32], out: [int32]}
shapes: [[128]]
matrix:
  bitcast: [false]
tensors:
  x:
    values: typical() if bitcast else castable(typical(), dtype_x, dtype_out)
  out: {}
args:
  count: out.numel()
  sizes: tuple(out.shape)
  strides: [x.stride(), out.stride()]
  BLOCK: min(triton.next_power_of_2(max(count, 1)), 1024)
grid: ["triton.cdiv(count, BLOCK)"]
upcast: false
expect:
  out: x.view(dtype_out) if bitcast else x  # a reference is rounded, once, to its output's dtype
tolerance: {exact: true}
