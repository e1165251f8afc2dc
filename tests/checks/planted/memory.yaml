# In this folder each entry has a right and a wrong variant. Its description is a regex for the first line of the
# wrong one's report.
specrun: 1
defaults:
  matrix:
    variant: [right, wrong]
tests:
  - name: store_before_the_start
    description: "^out: 1 element (is|was) written out of bounds, before its start"
    kernel: |
      @triton.jit
      def shift(x, out):
          i = tl.arange(0, 16)
          tl.store(out + i - 1, tl.load(x + i), mask=i >= {{ 1 if variant == "right" else 0 }})
    tensors:
      x: {shape: [16]}
      out: {shape: [15]}
    expect:
      out: x[1:]

  - name: guard_copied_onto_guard
    description: "^(x: 4 elements are read|out: 4 elements were written) out of bounds, past its end"
    dtypes: [float16, int32, float8_e5m2]
    kernel: |
      @triton.jit
      def copy(x, out):
          i = tl.arange(0, 64)
          inside = i < {{ 60 if variant == "right" else 64 }}
          tl.store(out + i, tl.load(x + i, mask=inside), mask=inside)
    tensors:
      x: {shape: [60]}
      out: {shape: [60]}
    expect: {out: x}

  - name: in_place_past_the_end
    description: "^x: 4 elements (are read|were written) out of bounds, past its end"
    kernel: |
      @triton.jit
      def increment(x):
          i = tl.arange(0, 64)
          inside = i < {{ 60 if variant == "right" else 64 }}
          tl.store(x + i, tl.load(x + i, mask=inside) + 1, mask=inside)
    tensors:
      x: {shape: [60], values: normal()}
    expect: {x: x + 1}

  - name: store_between_rows
    description: "^out: \\d+ elements (are|were) written out of bounds, between its elements"
    layouts: [padded, far]
    kernel: |
      @triton.jit
      def fill(out, stride):
          i = tl.arange(0, 16)
          row = tl.program_id(0).to(tl.int64)
          tl.store(out + row * stride + i, 7, mask=(i < 10){{ " | (row == 1)" if variant == "wrong" }})
    tensors:
      out: {shape: [3, 10], dtype: int8}
    args: {stride: out.stride(0)}
    grid: [3]
    expect: {out: 7}

  - name: one_stray_value_in_a_reduction
    description: "^x: (1 element is|is) read out of bounds"
    ops: [sum, max, min]
    dtypes: [float32, int32]
    kernel: |
      @triton.jit
      def reduce(x, out):
          i = tl.arange(0, 64)
          values = tl.load(x + i, mask=i {{ "<" if variant == "right" else "<=" }} 50, other=0)
          tl.store(out, tl.{{ op }}(values))
    tensors:
      x:
        shape: [50]
        values: arange() - 20
      out: {shape: []}
    expect:
      out: x.{{ op }}()

  - name: right_value_equals_the_poison
    description: "^out: 1 of 256 elements was never written, at \\[65\\]"
    dtypes: [uint8, int8, float8_e4m3fn]
    kernel: |
      @triton.jit
      def copy(x, out):
          i = tl.arange(0, 256)
          tl.store(out + i, tl.load(x + i), mask=i != {{ -1 if variant == "right" else 65 }})
    tensors:
      x:
        shape: [256]
        values: arange().to(uint8).view(dtype)
      out: {shape: [256]}
    expect: {out: x}

  - name: unwritten_where_nan_is_right
    description: "^out: 32 of 64 elements were never written, all in the tail"
    kernel: |
      @triton.jit
      def fill(out):
          i = tl.arange(0, {{ 64 if variant == "right" else 32 }})
          tl.store(out + i, tl.where(i == 0, 1.0, float("nan")))
    tensors:
      out: {shape: [64]}
    expect:
      out: "[1.0] + [nan] * 63"

  - name: unwritten_without_a_reference
    description: "^out: 8 of 32 elements were never written, all in one row \\(the last\\): \\[3, 0:8\\]"
    kernel: |
      @triton.jit
      def fill(out):
          tl.store(out + tl.program_id(0) * 8 + tl.arange(0, 8), 5)
    tensors:
      out: {shape: [4, 8], dtype: int32, role: out}
    grid: ["4 if variant == 'right' else 3"]
    assert: out > 0

  - name: output_read_before_written
    description: "^out: depends on uninitialised memory"
    ops: [add, min]
    kernel: |
      @triton.jit
      def update(x, out):
          {{ "tl.store(out, tl.load(x))" if variant == "right" else "tl.atomic_" ~ op ~ "(out, tl.load(x))" }}
    tensors:
      x: {shape: [], values: 3}
      out: {shape: []}
    expect: {out: x}

  - name: sign_of_an_input_zero_changed
    description: "^x: 1 of 4 elements was changed, though it is an input, at \\[0\\]"
    kernel: |
      @triton.jit
      def touch(x, scratch, out):
          tl.store(out, tl.load(x + 1))
          tl.store({{ "scratch" if variant == "right" else "x" }}, 0.0)
    tensors:
      x: {shape: [4], values: [-0.0, 1, 2, 3]}
      scratch: {shape: [4], role: scratch}
      out: {shape: []}
    expect: {out: 1}

  - name: column_step_assumed
    description: "(read out of bounds|a stride is assumed)"
    layouts: [transposed, strided]
    kernel: |
      @triton.jit
      def row_sum(x, out, rows, columns):
          row, i = tl.program_id(0), tl.arange(0, 8)
          tl.store(out + row, tl.sum(tl.load(x + row * rows + i{{ " * columns" if variant == "right" }})))
    tensors:
      x: {shape: [3, 8]}
      out: {shape: [3], layout: contiguous}
    args:
      rows, columns: x.stride()
    grid: [3]
    expect:
      out: x.sum(1)

  - name: offset_in_int32
    description: "overflow(ed|s) int32"
    kernel: |
      @triton.jit
      def mark_rows(out, stride):
          rows = tl.arange(0, 8){{ ".to(tl.int64)" if variant == "right" }}
          tl.store(out + rows * stride, rows)
    tensors:
      out: {shape: [2, 4, 1], dtype: int8, layout: far}
    args: {stride: out.stride(1)}
    expect:
      out: torch.arange(8).reshape(2, 4, 1)
