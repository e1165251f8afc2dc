description: Layer normalisation of each row of a matrix, with a weight and a bias, in tiles of BLOCK columns.
shapes: [[3, 257]]
matrix:
  BLOCK: [256]
  eps: [1e-5]
tensors:
  x:
    values: normal(2, 1)  # off centre, so that padding which leaks into the variance shows
  weight:
    shape: shape[1:]
  bias:
    shape: shape[1:]
  out: {}
args:
  x_row, x_column: x.stride()
  out_row, out_column: out.stride()
  weight_step: weight.stride(0)
  bias_step: bias.stride(0)
  columns: shape[1]
grid: ["shape[0]"]
expect:
  out: torch.nn.functional.layer_norm(x, shape[1:], weight, bias, eps)
