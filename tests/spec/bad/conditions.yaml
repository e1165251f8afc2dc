specrun: 1
defaults:
  call: abs(1)
  expect: {result: 1}
tests:
  - name: a
    dtypes: [float16]
    layouts: padded
    skip:
      when: dtpye == float16
      reason: r
  - name: b
    dtypes: [float16]
    layouts: padded
    skip:
      when: dtype == "flaot16"
      reason: r
  - name: c
    dtypes: [float16]
    layouts: padded
    skip:
      when: dtype == floats
      reason: r
  - name: d
    dtypes: [float16]
    layouts: padded
    skip:
      when: dtype == float16 or float32
      reason: r
  - name: e
    dtypes: [float16]
    layouts: padded
    skip:
      when: dtype = float16
      reason: r
  - name: f
    dtypes: [float16]
    layouts: padded
    skip:
      when: dtype > float32
      reason: r
  - name: g
    dtypes: [float16]
    layouts: padded
    skip:
      when: dtype.bit == 16
      reason: r
  - name: h
    dtypes: [float16]
    layouts: padded
    skip:
      when: target == "cdua"
      reason: r
  - name: i
    dtypes: [float16]
    layouts: padded
    skip:
      when: target == cuda
      reason: r
  - name: j
    dtypes: [float16]
    layouts: padded
    skip:
      when: arch == 90
      reason: r
  - name: k
    dtypes: [float16]
    layouts: padded
    skip:
      when: triton_version == (3, 6)
      reason: r
  - name: l
    dtypes: [float16]
    layouts: padded
    skip:
      when: triton_version >= 3.6
      reason: r
  - name: m
    dtypes: [float16]
    layouts: padded
    skip:
      when: layout == "paded"
      reason: r
  - name: n
    dtypes: [float16]
    layouts: padded
    skip:
      when: open("f")
      reason: r
  - name: o
    dtypes: [float16]
    layouts: padded
    skip:
      when: dtype.__class__
      reason: r
  - name: p
    dtypes: [float16]
    layouts: padded
    skip:
      when: any(x for x in ints)
      reason: r
  - name: q
    dtypes: [float16]
    layouts: padded
    skip:
      when: 9**9**9 > 1
      reason: r
  - name: r
    dtypes: [float16]
    layouts: padded
    skip:
      when: dtype == {{ dtype }}
      reason: r
  - name: s
    dtypes: [float16]
    layouts: padded
    skip:
      when: dtype is float16
      reason: r
  - name: t
    exclude: target == "hip"
  - name: u
    shapes: 8
    exclude: shape == 8
  - name: v
    matrix: {n: [1, 2]}
    exclude: n == "1"
  - name: w
    ops: [+, -]
    exclude: op == "add"
  - name: x
    matrix: [{m: 1}, {n: 2}]
    exclude: n > 5
  - name: y
    matrix: {n: {small: 1, big: 9}}
    exclude: n == "big"
  - name: z
    ops: {a: {ref: 1}}
    exclude: op.rfe == 1
