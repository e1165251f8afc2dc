specrun: 1
defaults:
  call: N
  assert: result
  matrix: {N: [8]}
tests:
  - {name: list, vary: [N]}
  - {name: one_size, vary: {N: 5000}}
  - {name: three_sizes, vary: {N: [16, 4096, 16]}}
  - {name: backwards, vary: {N: [5000, 1]}}
  - {name: one_valid_size, vary: {N: [8, 8]}}
  - {name: fraction, vary: {N: [1, 5e3]}}
  - {name: negative, vary: {N: [-1, 5]}}
  - {name: quoted, vary: {N: ["1", 5]}}
  - {name: blank, vary: {M: }}
  - {name: misspelt_key, vary: {N: {range: [1, 9], stpe: 2}}}
  - {name: no_range, vary: {N: {step: 2}}}
  - {name: no_step, vary: {N: {range: [1, 9], step: 0}}}
  - {name: step_from_one, vary: {N: {range: [1, 5000], step: 16}}}
  - {name: unknown_name, vary: {N: {range: [1, 9], when: N % heads == 0}}}
  - {name: misspelt_axis, vary: {n: [1, 9]}}
  - {name: several, vary: {"M, N": [1, 9]}}
  - {name: no_size, vary: {dtypes: [1, 9]}}
  - {name: plural, vary: {shapes: [1, 9]}}
  - {name: text, matrix: {N: [short]}, vary: {N: [1, 9]}}
  - {name: size_as_shape, vary: {N: [[1, 9], [1, 9]]}}
  - {name: rank, matrix: {N: [[2, 2, 2]]}, vary: {N: [[1, 9], [1, 9]]}}
  - {name: mixed, vary: {N: [1, [1, 9]]}}
  - {name: no_first_value, vary: {M: {range: [1, 9], when: M < N}}}
  - {name: misspelt_check, waive: {check: size, reason: slow}}
