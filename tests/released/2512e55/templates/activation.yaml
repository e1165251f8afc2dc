description: An activation function, element by element.
shapes: [[1000]]
matrix:
  BLOCK: [256]
tensors:
  x: {}
  out: {}
args:
  count: x.numel()
grid: ["triton.cdiv(count, BLOCK)"]
expect:
  out: "{{ op.ref }}"
