description: >-
  A block of the shape `tile` whose first element lies at `corner` of a tensor, perhaps partly outside it, is read from
  `x` and written to `y`. The op says how: masked, block_pointer, descriptor or host_descriptor. What lies outside reads
  as the axis `padding`, zero or "nan". For descriptors the axis `update` is store, or add, max, min, and, or, xor.
ops: [masked]
shapes: [[20, 48]]
matrix:
  tile: [[8, 32]]
  corner: [[16, 32]]
  padding: [zero]
  update: [store]
setup: |
  if "{{ op }}" == "descriptor":
      triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device=device))

  def handed_over(tensor, op, tile, padding):
      if op != "host_descriptor":
          return tensor
      from triton.tools.tensor_descriptor import TensorDescriptor
      return TensorDescriptor.from_tensor(tensor, list(tile), padding)

  def overlap(shape, tile, corner):
      """The part that they share, as indices of the tensor and of the tile."""
      spans = [(max(at, 0), max(min(at + side, size), at, 0), at) for size, side, at in zip(shape, tile, corner)]
      return tuple(slice(a, b) for a, b, _ in spans), tuple(slice(a - at, b - at) for a, b, at in spans)

  def read(x, tile, corner, padding):
      there, here = overlap(x.shape, tile, corner)
      seen = x.new_full(tile, math.nan if padding == "nan" else 0)
      seen[here] = x[there]
      return seen

  def written(y, patch, corner, update):
      there, here = overlap(y.shape, patch.shape, corner)
      combine = {"store": lambda _, new: new, "add": torch.add, "max": torch.maximum, "min": torch.minimum,
                 "and": torch.bitwise_and, "or": torch.bitwise_or, "xor": torch.bitwise_xor}[update]
      y[there] = combine(y[there], patch[here])
      return y
tensors:
  x: {}
  seen: {shape: tile, layout: contiguous}
  y: {values: typical()}
  patch: {shape: tile, layout: contiguous}
args:
  sizes: shape
  strides: x.stride()
  x: handed_over(x, op, tile, padding)
  y: handed_over(y, op, tile, padding)
expect:
  seen: read(x, tile, corner, padding)
  y: written(y, patch, corner, update)
tolerance: {exact: true}
