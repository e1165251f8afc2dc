specrun: 1
defaults:
  template: cast
tests:
  - name: convert
    dtypes: {x: [ints, floats], out: [ints, floats]}

  - name: bfloat16
    matrix:
      dtype_x, dtype_out: [[float32, bfloat16], [bfloat16, float32]]

  - name: bitcast
    dtypes: {x: [float32], out: [int32]}
    matrix:
      bitcast: [true]
