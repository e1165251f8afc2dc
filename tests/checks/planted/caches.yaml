specrun: 1
defaults:
  matrix:
    variant: [right, wrong]
  setup: |
    def written(cache, slot, new):
        cache[slot] = new
        return cache
tests:
  - name: cache_is_scaled_a_little
    description: '^cache: \d+ of 64 elements were changed where the reference changes nothing'
    kernel: |
      @triton.jit
      def append(cache, new, slot):
          rows, columns = tl.arange(0, 8)[:, None], tl.arange(0, 8)[None, :]
          old = tl.load(cache + rows * 8 + columns).to(tl.float32) * {{ 1.0 if variant == "right" else 1.002 }}
          tl.store(cache + rows * 8 + columns, tl.where(rows == slot, tl.load(new + columns), old))
    tensors:
      cache: {shape: [8, 8], dtype: float16, values: normal()}
      new: {shape: [8], dtype: float16}
    args: {slot: 3}
    expect: {cache: "written(cache, slot, new)"}

  - name: quantised_cache_is_off_by_one_in_another_slot
    description: '^cache: 1 of 64 elements was changed where the reference changes nothing, at \[4, 0\]'
    kernel: |
      @triton.jit
      def append(cache, new, slot):
          columns = tl.arange(0, 8)
          tl.store(cache + slot * 8 + columns, tl.load(new + columns) + 1)  # within atol, where the old value is right
          {{ "" if variant == "right" else "tl.store(cache + slot * 8 + 8, 8)" }}
    tensors:
      cache: {shape: [8, 8], dtype: int8, values: 7}
      new: {shape: [8], dtype: int8, values: 7}
    args: {slot: 3}
    expect: {cache: "written(cache, slot, new)"}
    tolerance: {atol: 1}

  - name: computed_value_that_equals_the_old_one_may_be_rounded
    description: '^x: 32 of 64 elements were changed where the reference changes nothing, all in the tail'
    kernel: |
      @triton.jit
      def scale(x, factor):
          i = tl.arange(0, 64)
          tl.store(x + i, tl.load(x + i) * tl.load(factor) * 1.000001, mask=i < {{ 32 if variant == "right" else 64 }})
    tensors:
      x: {shape: [64], values: normal()}
      factor: {values: [1.0]}
    expect: {x: "torch.cat([x[:32] * factor, x[32:]])"}

  - name: masked_out_slot_of_a_cache_may_change
    description: '^cache: 8 of 64 elements were changed where the reference changes nothing, all in one row: \[1, 0:8\]'
    kernel: |
      @triton.jit
      def append(cache, new, slot):
          columns = tl.arange(0, 8)
          tl.store(cache + slot * 8 + columns, tl.load(new + columns))
          spare = cache + {{ 0 if variant == "right" else 8 }} + columns
          tl.store(spare, tl.load(spare) * 1.000001)
    tensors:
      cache: {shape: [8, 8], values: normal(), mask: "torch.arange(8)[:, None] > 0"}
      new: {shape: [8]}
    args: {slot: 3}
    expect: {cache: "written(cache, slot, new)"}

  - name: cache_is_compared_as_the_result
    description: '^cache: 56 of 64 elements were changed where the reference changes nothing'
    setup: |
      @triton.jit
      def append_kernel(cache, new, slot, factor):
          rows, columns = tl.arange(0, 8)[:, None], tl.arange(0, 8)[None, :]
          old = tl.load(cache + rows * 8 + columns) * factor
          tl.store(cache + rows * 8 + columns, tl.where(rows == slot, tl.load(new + columns), old))

      def append(cache, new, factor):
          append_kernel[(1,)](cache, new, 3, factor)
          return cache
    tensors:
      cache: {shape: [8, 8], role: inout}
      new: {shape: [8]}
    call: append(cache, new, 1.0 if variant == "right" else 1.000001)
    expect: {result: "written(cache, 3, new)"}
