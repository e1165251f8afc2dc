specrun: 1
defaults:
  template: atomic
  matrix:
    data: [negative, positive, far_minimum, far_maximum]
tests:
  - name: add
    ops: [add]
    dtypes: [int32, float16, float32]

  - name: extremes
    ops: [max, min]
    dtypes: [int32, float32]
