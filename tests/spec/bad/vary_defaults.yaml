specrun: 1
defaults:
  vary: {haeds: [1, 8]}
tests:
  - {name: a, matrix: {heads: [2]}, call: heads, assert: result}
