specrun: 1
tests:
  - name: a
    dtypes: &small [int8]
    shapes: *smal
