description: >-
  Memory reached through a computed offset or mask, from which the compiler decides how many elements to move at once.
  The op is an expression of `i`, which is `arange(0, length)`, and of the argument `n`. The axis `use` is load, rows
  (each offset starts a row of 8) or store for an offset within twice `length` of zero, and load_mask or store_mask for
  a mask.
matrix:
  use: [load]
  length: [1024]
  n: [48]
setup: |
  class Index(np.ndarray):
      """Division truncates, as in Triton."""

      def __floordiv__(self, other):
          return np.trunc(self / other).astype(np.int64)

      def __mod__(self, other):
          return np.fmod(self, other)

  class Language:
      where, minimum, maximum, abs = map(staticmethod, (np.where, np.minimum, np.maximum, np.abs))
      multiple_of = max_contiguous = max_constancy = staticmethod(lambda values, _: values)

  def accessed(use, expression, x, length):
      at, x = np.array(expression(np.arange(length).view(Index), Language)), x.cpu().numpy()
      if use.endswith("mask"):
          return np.where(at, x[:length], -1)
      if use == "store":
          out = np.full(4 * length, -1)
          out[2 * length + at] = np.fmod(at, 50)
          return out
      return x[2 * length + (at if use == "load" else (at[:, None] + np.arange(8)).ravel())]
tensors:
  x: {shape: [4 * length + 8], values: "integers(0, 120)"}
  out:
    shape: ["length * {'store': 4, 'rows': 8}.get(use, 1)"]
    values: -1
expect:
  out: "accessed(use, lambda i, tl: {{ op }}, x, length)"
tolerance: {exact: true}
