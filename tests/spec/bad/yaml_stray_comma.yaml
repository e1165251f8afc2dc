specrun: 1
defaults:
  call: abs(1)
  expect: {result: 1}
tests:
  - name: a
    skip: {reason: slow, and flaky}
  - name: b
    tolerance: {rtol:1}
