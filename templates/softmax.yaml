description: The softmax of each row of a matrix, in tiles of BLOCK columns.
shapes: [[3, 257]]
matrix:
  BLOCK: [256]
tensors:
  x:
    values: normal(0, 2)
  out: {}
args:
  x_row, x_column: x.stride()
  out_row, out_column: out.stride()
  columns: shape[1]
grid: ["shape[0]"]
expect:
  out: x.softmax(dim=1)
