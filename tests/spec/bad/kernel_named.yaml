specrun: 1
defaults:
  call: abs(1)
  expect: {result: 1}
tests:
  - name: a
    kernel: absent.py:f
  - name: b
    kernel: parts/kernels.py:row_summ
  - name: c
    kernel: parts/kernels.py
  - name: d
    kernel: mylib.kernels.row_sum
  - name: e
    kernel: row_sum
  - name: f
    setup: absent.py
  - name: g
    setup: |
      import os
      return 1
