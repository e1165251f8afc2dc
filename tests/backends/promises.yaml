specrun: 1
description: What only the interpreter can judge, or must leave alone. On a GPU a false promise may do no harm.
defaults:
  tensors:
    x: {shape: [128]}
    out: {shape: [32]}
tests:
  - name: promise
    matrix:
      variant: [right, wrong]
      kind:
        scalar: {code: "x + tl.multiple_of(n, 16) + i", right: 16, wrong: 8, index: n + i}
        block: {code: "x + tl.multiple_of(n + i, 16)", right: 16, wrong: 3, index: n + i}
        pointer: {code: "tl.multiple_of(x + n + i, 16)", right: 4, wrong: 2, index: n + i}
        rows: {code: "x + tl.multiple_of(i.reshape(2, 16) // 16 * n + i.reshape(2, 16), [16, 16]).reshape(32)",
               right: 16, wrong: 3, index: i // 16 * n + i}
        contiguous: {code: "x + tl.max_contiguous(i + i // n * 16, 16)", right: 16, wrong: 8, index: i + i // n * 16}
        wrapping: {code: "x + tl.max_contiguous(i % n, 16)", right: 16, wrong: 10, index: i % n}
        constant: {code: "x + tl.max_constancy(i // n, 8)", right: 8, wrong: 4, index: i // n}
        assumed: {code: "x + i", right: 2, wrong: 0, index: i}
    setup: i = torch.arange(32)
    kernel: |
      @triton.jit
      def gather(x, out, n):
          i = tl.arange(0, 32)
          tl.assume(n > 0)
          tl.store(out + i, tl.load({{ kind.code }}))
    args: {n: "{{ kind[variant] }}"}
    expect: {out: "x[{{ kind.index }}]"}
  - name: folded_lanes_that_are_dropped
    matrix:
      index: {modulo: i % n, zero: "tl.where(i < n, i, 0)", last: "tl.minimum(i, n - 1)"}
    kernel: |
      @triton.jit
      def head(x, out, n):
          i = tl.arange(0, 64)
          folded = tl.max_contiguous(tl.multiple_of({{ index }}, 64), 64)
          tl.store(out + i, tl.load(x + folded), mask=i < n)
    args: {n: 21}
    tensors: {x: {shape: [21]}, out: {shape: [21]}}
    expect: {out: x}
  - name: static_range_counts_in_constants
    kernel: |
      @triton.jit
      def doubling(x, out):
          for k in tl.static_range(6):
              tl.store(out + tl.arange(0, 2**k), tl.load(x + tl.arange(0, 2**k)))
    expect: {out: "x[:32]"}
  - name: boolean_argument
    kernel: |
      @triton.jit
      def copy(x, out, wanted=True):
          if wanted:
              tl.store(out + tl.arange(0, 32), tl.load(x + tl.arange(0, 32)))
    expect: {out: "x[:32]"}
  - name: descriptor_in_a_kernel_entry
    kernel: |
      @triton.jit
      def described(x, out):
          tl.store(out + tl.arange(0, 32), tl.make_tensor_descriptor(x, [128], [1], [32]).load([0]))
    expect: {out: "x[:32]"}
  - name: gluon
    matrix: {size: [32, 33]}
    kernel: |
      from triton.experimental import gluon
      from triton.experimental.gluon import language as gl

      @gluon.jit
      def copy(x, out):
          i = gl.arange(0, {{ size }}, layout=gl.BlockedLayout([1], [32], [4], [0]))
          gl.store(out + i, gl.load(x + i))
    expect: {out: "x[:32]"}
