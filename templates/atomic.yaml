description: >-
  Each of `programs` programs applies one value to one cell, which starts from the op's neutral value. The axis
  `data` is negative, positive, far_minimum or far_maximum.
matrix:
  programs: [37]
  data: [far_maximum]
setup: |
  def contributions(data, sizes, dtype):
      """Multiples of a step so coarse that every partial sum is exact: the order of arrival cannot matter."""
      step = 256 * torch.finfo(dtype).eps if dtype.is_floating_point else 1
      values = (sizes / step).ceil() * step
      if data in ("far_minimum", "far_maximum"):
          values[::2] *= -1
          values[len(values) // 3] = 100 if data == "far_maximum" else -100
          return values.long() if step == 1 else values
      return ({"negative": -values, "positive": values}[data]).to(torch.int64 if step == 1 else torch.float64)
tensors:
  x:
    shape: [programs]
    layout: contiguous
    values: contributions(data, uniform(1, 8) * min(1, 37 / programs), {{ dtype | default("float32") }})
  out:
    shape: []
    values: >-
      {% set is_float = dtype is undefined or dtype.is_floating_point -%}
      {{ {"add": 0, "max": "-inf" if is_float else "lowest", "min": "inf" if is_float else "highest"}[op] }}
grid: [programs]
upcast: false
expect:
  out: >-
    {% set wide = "x.double().cpu().numpy()" if dtype is undefined or dtype.is_floating_point else "x.cpu().numpy()" -%}
    {{ wide }}.{{ "sum" if op == "add" else op }}()
tolerance: {exact: true}
