specrun: 1
description: Each wrong case makes an access that would cost its process the GPU.
defaults:
  matrix: {variant: [right, wrong]}
  args: {far: "2**40 * (variant == 'wrong')"}
  tensors:
    x: {shape: [512], dtype: int32, values: 1}
    out: {shape: [128], dtype: int32, values: 0, role: inout}
  grid: [1]
  expect: {out: 1}
tests:
  - name: load
    kernel: |
      @triton.jit
      def load(x, out, far):
          i = tl.arange(0, 128)
          tl.store(out + i, tl.load(x + i + (i == 5) * far))
  - name: store_by_a_loaded_index
    kernel: |
      @triton.jit
      def store(slots, out):
          tl.store(out + tl.load(slots + tl.arange(0, 128)), 1)
    tensors:
      x: null
      slots: {shape: [128], dtype: int64, values: "arange() - far * (arange() == 9)"}
  - name: copy_in_a_pipeline
    kernel: |
      @triton.jit
      def copy(x, out, far, steps):
          i, total = tl.arange(0, 128), tl.zeros([128], tl.int32)
          for step in tl.range(steps, num_stages=3):
              total += tl.load(x + 128 * step + i + (step == 3) * far)
          tl.store(out + i, total // 4)
    args: {steps: 4}
    ir: {stage: ptx, contains: cp.async}
  - name: sum_of_bfloat16
    description: Below sm_90 it is a load and a loop of swaps, of a word that the last element only half fills.
    kernel: |
      @triton.jit
      def add(out, far):
          i = tl.arange(0, 128)
          tl.atomic_add(out + i + (i == 126) * far, 1.0, mask=i < 127)
    tensors:
      x: null
      out: {shape: [127], dtype: bfloat16}
  - name: limited_registers
    description: It records without a call.
    kernel: |
      @triton.jit
      def limited(x, out, far):
          i, total = tl.arange(0, 128), tl.zeros([128], tl.int32)
          for step in tl.static_range(4):
              total += tl.load(x + 128 * step + i + (step == 3) * far)
          tl.store(out + i, total // 4)
    options: {maxnreg: 128}
  - name: offset_into_another_tensor
    description: That is no fault. But the wrong case has a race there, which the trace must still see.
    kernel: |
      @triton.jit
      def across(x, out, offset, pitch):
          i, me = tl.arange(0, 64), tl.program_id(0)
          tl.store(x + offset + pitch * me + i, 1 + me * (i == 0) * (64 - pitch))
          tl.store(x + offset + 127, 1, mask=me == 1)
    tensors:
      x: {role: scratch, layout: contiguous}
      out: {layout: contiguous}
    args:
      offset: (out.data_ptr() - x.data_ptr()) // 4
      pitch: 64 - (variant == 'wrong')
    call: across.warmup(x, out, 2**40, 63, grid=(2,))[2, 1, 1](x, out, offset, pitch)
    grid: null
