description: >-
  Control flow, judged by Python itself. The op is the body of a function of the integers `a`, `b` and `c`, which runs
  both jitted and as plain Python for each triple of the axis `values`. The axis `called` is inline or noinline (on
  loaded scalars), constants (on literals) or mapped (on a block, through `map_elementwise`).
dtypes: [int32]
matrix:
  called: [inline]
  values: [[[0, 7, 1], [2, 11, 3], [5, 3, 2], [4, 4, 1], [-6, 5, 4], [-9, -2, 2], [1, 2, 9], [9, 0, 5]]]
setup: |
  class PlainLanguage:
      range = static_range = staticmethod(lambda *bounds, **hints: range(*bounds))
      condition = staticmethod(lambda condition, **hints: condition)

  def in_python(a, b, c, tl=PlainLanguage):
      {{ op | trim | indent }}
tensors:
  inputs: {shape: [len(values), 3], values: values}
  out: {shape: [len(values)]}
timeout: 30
grid: ["1 if called in ('constants', 'mapped') else len(values)"]
expect:
  out: "[in_python(*row) for row in values]"
