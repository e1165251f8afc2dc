specrun: 1
tests:
  - name: new_dimension
    template: index
    dtypes: [int32]
    ops:
      row: "[None, :]"
      column: "[:, None]"
      first_of_three: "[None, :, :]"
      last_of_three: "[:, :, None]"
