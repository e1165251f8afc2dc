description: >-
  `x.to(dtype_out)`, element by element. With the axis `bitcast` true, the bits are kept. `rounding` is default, rtne
  or rtz. The axes `data`, `source_x`, `value_x` and `placement` are those of `binary`, and `data` may also be `ties`
  (values halfway between two of dtype_out, or whole for an integer, and their neighbours) or `all` (the bit patterns
  of dtype_x in turn). Loaded floats stay within the range of an integer or a float8, as the rest has no defined cast.
setup: [operands.py, conversions.py]
dtypes: {x: [float32], out: [int32]}
shapes: [[128]]
matrix:
  bitcast: [false]
  rounding: [default]
  data: [typical]
  placement: [straight]
  source_x: [loaded]
  value_x: [3]
tensors:
  x:
    values: >-
      sourced(source_x, value_x, castable(
      ties(uniform(), dtype_x, dtype_out) if data == "ties"
      else bit_patterns(arange(), dtype_x) if data == "all"
      else drawn(data, 0, typical, edges, uniform, integers),
      dtype_x, dtype_x if bitcast else dtype_out, data))
  out: {}
args:
  count: out.numel()
  sizes: tuple(out.shape)
  strides: [x.stride(), out.stride()]
  BLOCK: block_size(placement, count)
grid: ["program_count(placement, count, BLOCK)"]
upcast: false
expect:
  out: x.view(dtype_out) if bitcast else cast_reference(x, dtype_out, rounding)
tolerance: {exact: true}
