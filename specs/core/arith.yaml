specrun: 1
description: The operators on every pair of dtypes.
defaults:
  template: binary
  dtypes: {x: [ints, floats], y: [ints, floats]}
tests:
  - name: arithmetic
    ops: ["+", "-", "*", "/", "%"]

  - name: bitwise
    ops: ["&", "|", "^"]
    raises:
      when: dtype_x in floats or dtype_y in floats
      type: CompilationError
      match: invalid operands

  - name: comparison
    ops: ["==", "!=", ">", "<", ">=", "<="]
    assert: out.any() and not out.all()

  - name: negation
    template: unary
    ops: ["-"]
    dtypes: [floats]

  - name: inversion
    template: unary
    ops: ["~"]
    dtypes: [ints]
