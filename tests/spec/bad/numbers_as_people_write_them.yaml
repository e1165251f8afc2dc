specrun: 1
defaults:
  call: abs(1)
  expect: {result: 1}
tests:
  - name: a
    matrix: {n: [1,024]}
  - name: b
    matrix: {n: [512, 1,048,576]}
  - name: c
    args: {n: 1,000,000, m: 4,096}
  - name: d
    args:
      n: 65,536
  - name: e
    matrix: {n: [16,384]}
    skip:
      - {when: "n > 1,024", reason: a}
      - {when: "n > 16,384", reason: a}
      - {when: triton_version < 3.7, reason: a}
      - {when: triton_version >= "3.10", reason: a}
      - {when: triton_version == 3.7, reason: a}
      - {when: triton_version < 3.7.1, reason: a}
      - {when: gpus == "2", reason: a}
      - {when: "gpus < 2 and triton_version[0] == 3", reason: a}
  - name: f
    call: abs(2 * 1,024)
