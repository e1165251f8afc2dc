specrun: 1
defaults:
  call: abs(1)
  expect: {result: 1}
tests:
  - name: a
    template: tiled_sum
    matrix: {block: [4]}
  - name: b
    template: tiled_sum
  - name: c
    template: parts/misspelt
