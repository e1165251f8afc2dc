specrun: 1
description: >-
  All but the last wrong kernel give the right values when programs and warps run in order. An entry's description is a
  pattern for the report of its wrong cases, or has a line for each of them. Every variant but `wrong...` is right.
defaults:
  matrix:
    variant: [right, wrong]
tests:
  - name: tile_spills
    description: 'out\[1, 0\]: program \([01],0,0\) stores it at \S+:17 while program \([01],0,0\) stores it at \S+:17, and nothing orders them.*42 elements of out'
    dtypes: [int8, float16, float64]
    kernel: |
      @triton.jit
      def copy(x, out):
          cols = tl.arange(0, 64)
          i = tl.program_id(0) * 50 + cols
          tl.store(out + i, tl.load(x + i, mask=cols < 50, other=0), mask={{ "cols < 50" if variant == "right" else "i < 200" }})
    tensors:
      x: {shape: [4, 50], values: "integers(1, 100)"}
      out: {shape: [4, 50], role: out}
    grid: [4]
    assert: (out[:, 14:] == x[:, 14:]).all()

  - name: equal_stores
    description: 'work\[0\]: program \(0,\d,\d\) stores it .* while program \(0,\d,\d\) loads it'
    matrix:
      variant: [right, wrong_one_value, wrong_load_first]
    kernel: |
      @triton.jit
      def share(x, work, out):
          i = tl.arange(0, 512)
          me = tl.program_id(1) * 2 + tl.program_id(2)
          {% if variant == "wrong_load_first" %}
          tl.store(out + 2048 + me * 512 + i, tl.load(work + i))
          {% endif %}
          tl.store(work + i, tl.load(x + i){{ " + me * 1e-6" if variant == "wrong_one_value" }})
          tl.debug_barrier()
          tl.store(out + me * 512 + i, tl.load(work + i))
    tensors:
      x: {shape: [512], values: "uniform(1, 2)"}
      work: {shape: [512], values: 0, role: scratch}
      out: {shape: [8, 512], values: 0, role: inout}
    grid: [1, 2, 2]
    assert: ((out[:4] - x).abs() < 1e-4).all()

  - name: lock
    description: |
      wrong_early: out\[0\]: .* nothing orders them.*before releasing it
      wrong_relaxed: out\[0\]: .* nothing orders them.*sem="release"
      wrong_scope: out\[0\]: .* nothing orders them.*keep the scope "gpu"
      wrong_two_locks: out\[0\]: .* nothing orders them
      wrong_plain_release: locks\[0\]: .* stores it .* updates it atomically|out\[0\]: .* nothing orders them
    matrix:
      variant: [right, right_one_way, wrong_early, wrong_relaxed, wrong_scope, wrong_two_locks, wrong_plain_release]
    kernel: |
      {% set acquire = {"right_one_way": "sem='acquire'", "wrong_scope": "scope='cta'"}.get(variant, "") %}
      {% set release = {"right_one_way": "sem='release'", "wrong_relaxed": "sem='relaxed'"}.get(variant, "") %}
      @triton.jit
      def largest(locks, out):
          i = tl.arange(0, 256)
          lock = locks{{ " + tl.program_id(0) % 2" if variant == "wrong_two_locks" }}
          for turn in range(2):
              while tl.atomic_cas(lock, 0, 1, {{ acquire }}) == 1:
                  pass
              total = tl.load(out + i, volatile=True) + 1
              {% if variant == "wrong_early" %}
              tl.debug_barrier()
              tl.atomic_xchg(lock, 0)
              tl.store(out + i, total)
              {% else %}
              tl.store(out + i, total)
              tl.debug_barrier()
              {{ "tl.store(lock, 0)" if variant == "wrong_plain_release" else "tl.atomic_xchg(lock, 0, " ~ release ~ ")" }}
              {% endif %}
    tensors:
      locks: {shape: [2], dtype: int32, values: 0, role: scratch}
      out: {shape: [256], values: 0, role: inout}
    grid: [40]
    assert: (out > 0).all()

  - name: last_to_arrive
    description: |
      wrong_relaxed: parts\[\d\]: .* nothing orders them.*sem="release"
      wrong_late_store: parts\[\d\]: .* nothing orders them
      wrong_by_id: parts\[\d\]: program \(\d,0,0\) stores it .* while program \(7,0,0\) loads it
    matrix:
      variant: [right, wrong_relaxed, wrong_late_store, wrong_by_id]
    kernel: |
      @triton.jit
      def total(parts, arrived, out):
          me = tl.program_id(0)
          {% if variant != "wrong_late_store" %}
          tl.store(parts + me, 2.0)
          tl.debug_barrier()
          {% endif %}
          {% if variant == "wrong_by_id" %}
          tl.atomic_add(arrived, 1)
          ticket = me
          {% else %}
          ticket = tl.atomic_add(arrived, 1{{ ", sem='relaxed'" if variant == "wrong_relaxed" }})
          {% endif %}
          {% if variant == "wrong_late_store" %}
          tl.store(parts + me, 2.0)
          tl.debug_barrier()
          {% endif %}
          if ticket == 7:
              tl.store(out, tl.sum(tl.load(parts + tl.arange(0, 8), volatile=True)))
              {{ "tl.store(arrived, 0)" if variant != "wrong_by_id" }}
    tensors:
      parts: {shape: [8], values: 1, role: scratch}
      arrived: {shape: [], dtype: int32, values: 0, role: scratch}
      out: {shape: [], role: out}
    grid: [8]
    assert: out >= 8

  - name: chain_of_flags
    description: 'sums\[\d+\]: .* nothing orders them'
    matrix:
      variant: [right, right_polls_then_acquires, wrong_never_acquires]
    kernel: |
      @triton.jit
      def scan(flags, sums):
          me = tl.program_id(0)
          before = 0
          if me > 0:
              {% if variant == "right" %}
              while tl.atomic_add(flags + me - 1, 0, sem="acquire") == 0:
                  pass
              {% else %}
              while tl.atomic_or(flags + me - 1, 0, sem="relaxed") == 0:
                  pass
              {{ "tl.atomic_or(flags + me - 1, 0, sem='acquire')" if variant == "right_polls_then_acquires" }}
              tl.debug_barrier()
              {% endif %}
              before = tl.load(sums + me - 1, volatile=True) + 0 * tl.load(sums, volatile=True)
          tl.store(sums + me, before + 1)
          tl.debug_barrier()
          tl.atomic_xchg(flags + me, 1, sem="release")
    tensors:
      flags: {shape: [16], dtype: int32, values: 0, role: scratch}
      sums: {shape: [16], dtype: int32, values: 0, role: inout}
    grid: [16]
    assert: (sums > 0).all()

  - name: atomic_load_and_store
    description: 'data\[0\]: .* nothing orders them'
    skip: {when: "triton_version < (3, 9)", reason: it has no atomic_load}
    kernel: |
      @triton.jit
      def hand_over(flag, data, out):
          if tl.program_id(0) == 0:
              tl.store(data + tl.arange(0, 128), 1.0)
              tl.atomic_store(flag, 1, sem="{{ 'release' if variant == 'right' else 'relaxed' }}")
          else:
              tl.atomic_poll(flag, 1)
              tl.store(out + tl.arange(0, 128), tl.load(data + tl.arange(0, 128)))
    tensors:
      flag: {shape: [], dtype: int32, values: 0, role: scratch}
      data: {shape: [128], values: 2, role: scratch}
      out: {shape: [128], role: out}
    grid: [2]
    assert: (out > 0).all()

  - name: several_flags
    description: 'data\[\d\]: .* nothing orders them.*sem="release"'
    skip: {when: "triton_version < (3, 9)", reason: it has no atomic_load}
    matrix:
      how: [atomic_load, atomic_poll]
    kernel: |
      {% set sem = "acquire" if variant == "right" else "relaxed" %}
      @triton.jit
      def gather(flags, data, out):
          me, four = tl.program_id(0), tl.arange(0, 4)
          if me < 4:
              tl.store(data + me, 1.0)
              tl.atomic_store(flags + me, 1)
          else:
              {% if how == "atomic_poll" %}
              tl.atomic_poll(flags + four, 1, sem="{{ sem }}")
              {% else %}
              while tl.min(tl.atomic_load(flags + four, sem="{{ sem }}")) == 0:
                  pass
              {% endif %}
              tl.store(out + four, tl.load(data + four))
    tensors:
      flags: {shape: [4], dtype: int32, values: 0, role: scratch}
      data: {shape: [4], values: 2, role: scratch}
      out: {shape: [4], role: out}
    grid: [5]
    assert: (out > 0).all()

  - name: scope_of_one_program
    description: 'sums\[0\]: program \(\d,0,0\) updates it atomically .* updates it atomically .*atomic only within one program'
    matrix:
      variant: [right, right_own_row, right_under_a_lock, wrong, wrong_only_one]
    kernel: |
      @triton.jit
      def total(lock, sums):
          me, i = tl.program_id(0), tl.arange(0, 32)
          {% if variant == "right" %}
          tl.atomic_add(sums + i, 1.0, sem="relaxed")
          {% elif variant == "right_own_row" %}
          tl.atomic_add(sums + me * 32 + i, 1.0, scope="cta")
          {% elif variant == "right_under_a_lock" %}
          while tl.atomic_cas(lock, 0, 1) == 1:
              pass
          tl.atomic_add(sums + i, 1.0, scope="cta")
          tl.debug_barrier()
          tl.atomic_xchg(lock, 0)
          {% elif variant == "wrong_only_one" %}
          tl.atomic_add(sums + i, 1.0, mask=me == 2, scope="cta")
          tl.atomic_add(sums + i, 1.0, mask=me != 2)
          {% else %}
          tl.atomic_add(sums + i, 1.0, sem="relaxed", scope="cta")
          {% endif %}
    tensors:
      lock: {shape: [], dtype: int32, values: 0, role: scratch}
      sums: {shape: [128], values: 0, role: inout}
    grid: [4]
    assert: sums.sum() > 0

  - name: address_from_a_plain_load
    description: 'count(\[0\])?: program \S+ updates it atomically .* while program \S+ loads it .*the value that the atomic returns'
    matrix:
      variant:
        [right, right_seeds_a_loop, right_only_guards, right_under_a_lock, right_last_to_arrive,
         wrong, wrong_in_a_helper, wrong_volatile, wrong_capped, wrong_on_one_line]
    kernel: |
      @triton.jit
      def peek(counter):
          return tl.load(counter)

      @triton.jit
      def append(count, lock, slots):
          {% if variant == "right" %}
          slot = tl.atomic_add(count, 1)
          {% elif variant == "right_seeds_a_loop" %}
          slot = tl.load(count)
          found = tl.atomic_cas(count, slot, slot + 1)
          while found != slot:
              slot = found
              found = tl.atomic_cas(count, slot, slot + 1)
          {% elif variant == "right_only_guards" %}
          slot = tl.where(tl.load(count) < 8, tl.atomic_add(count, 1), 8)
          {% elif variant == "right_under_a_lock" %}
          while tl.atomic_cas(lock, 0, 1) == 1:
              pass
          slot = tl.load(count)
          tl.debug_barrier()
          tl.atomic_add(count, 1, sem="relaxed")
          tl.debug_barrier()
          tl.atomic_xchg(lock, 0)
          {% elif variant == "right_last_to_arrive" %}
          tl.atomic_add(count, 1, sem="relaxed")
          tl.debug_barrier()
          slot = 0
          if tl.atomic_add(lock, 1) == 7:
              slot = tl.load(count)
          {% elif variant == "wrong_on_one_line" %}
          tl.store(slots + tl.load(count), tl.load(lock) + 1)
          slot = tl.atomic_add(count, 1)
          {% else %}
          slot = {{ {"wrong_in_a_helper": "peek(count)", "wrong_volatile": "tl.load(count, volatile=True)"}.get(variant, "tl.load(count)") }}
          tl.debug_barrier()
          tl.atomic_add(count, 1)
          {{ "slot = tl.where(slot < 8, slot, 8)" if variant == "wrong_capped" }}
          {% endif %}
          tl.store(slots + slot, 1)
    tensors:
      count: {shape: [], dtype: int32, values: 0, role: scratch}
      lock: {shape: [], dtype: int32, values: 0, role: scratch}
      slots: {shape: [9], dtype: int32, values: 0, role: inout}
    options: {num_warps: 1}
    grid: [8]
    assert: slots.sum() > 0

  - name: plain_loads_that_are_hints
    matrix:
      variant: [right_peek_before_max, right_hash_table, right_waits_for_an_index]
    kernel: |
      @triton.jit
      def hinted(x, groups, table, out):
          me = tl.program_id(0)
          value, group = tl.load(x + me), tl.load(groups + me)
          {% if variant == "right_peek_before_max" %}
          tl.atomic_max(table + tl.load(groups + me), value, mask=value > tl.load(table + group))
          {% elif variant == "right_hash_table" %}
          slot, is_placed = group, False
          while not is_placed:
              if tl.load(table + slot) == 0:
                  is_placed = tl.atomic_cas(table + slot, 0, value) == 0
              slot = (slot + 1) % 16
          {% else %}
          if me == 0:
              tl.atomic_xchg(table, 3)
          index = tl.load(table, volatile=True)
          while index == 0:
              index = tl.load(table, volatile=True)
          value = tl.load(x + index)
          {% endif %}
          tl.store(out + me, value)
    tensors:
      x: {shape: [8], dtype: int32, values: "arange() + 1"}
      groups: {shape: [8], dtype: int32, values: "arange() % 2"}
      table: {shape: [16], dtype: int32, values: 0, role: scratch}
      out: {shape: [8], dtype: int32, role: out}
    options: {num_warps: 1}
    grid: [8]
    assert: (out > 0).all()

  - name: spare_row
    description: |
      wrong_row_that_counts: cache\[3, 0\]: program .* stores it .* stores it .* 16 elements of cache
      wrong_row_is_read: cache\[0, 0\]: program .* nothing orders them
      wrong_read_later: cache\[0, 0\]: program .* stores it .* stores it
    layouts: [contiguous, padded]
    matrix:
      variant: [right, right_other_rows_read_later, right_in_a_result, wrong_row_that_counts, wrong_row_is_read, wrong_read_later]
    setup: |
      @triton.jit
      def put(cache, rows, pitch):
          at = cache + tl.load(rows + tl.program_id(0)) * pitch + tl.arange(0, 16)
          tl.store(at, tl.program_id(0) + 1{{ " + 0 * tl.load(at)" if variant == "wrong_row_is_read" }})

      @triton.jit
      def get(row, seen):
          tl.store(seen + tl.arange(0, 16), tl.load(row + tl.arange(0, 16)))

      def append(cache, rows):
          cache = cache{{ ".clone()" if variant == "right_in_a_result" }}
          put[(5,)](cache, rows, cache.stride(0), num_warps=1)
          {% if variant.endswith("later") %}
          get[(1,)](cache[{{ 0 if variant == "wrong_read_later" else 1 }}], cache.new_empty(16))
          {% endif %}
          return cache
    tensors:
      cache: {shape: [4, 16], values: 1, role: inout}
      rows: {dtype: int32, values: "torch.tensor([3, 0, 0, 0, 3 if variant == 'wrong_row_that_counts' else 2])", shape: [5]}
      result: {mask: "(torch.arange(4) > 0)[:, None]"}
    call: append(cache, rows)
    assert: (result[1:] > 0).all()

  - name: in_the_backward_pass
    description: 'element \[0\] of the tensor from zeros\(\) at \S+: program .* nothing orders them'
    setup: |
      @triton.jit
      def count(calls):
          {{ "tl.atomic_add(calls, 1)" if variant == "right" else "tl.store(calls, tl.load(calls) + 1)" }}

      class Double(torch.autograd.Function):
          forward = staticmethod(lambda context, x: 2 * x)

          @staticmethod
          def backward(context, gradient):
              count[(4,)](calls := torch.zeros(1, device=gradient.device))
              return 2 * gradient * (calls > 0)
    tensors:
      x: {shape: [4], grad: true}
    call: Double.apply(x)
    expect: {result: 2 * x}

  - name: in_one_config
    description: 'work\[32\]: .* nothing orders them; under autotune config 2 of mark \(BLOCK=64'
    kernel: |
      @triton.autotune([triton.Config({"BLOCK": 32}), triton.Config({"BLOCK": 64})], key=[])
      @triton.jit
      def mark(work, BLOCK: tl.constexpr):
          cols = tl.arange(0, BLOCK)
          tl.store(work + tl.program_id(0) * 32 + cols, tl.program_id(0) + 1{{ ", mask=cols < 32" if variant == "right" }})
    tensors:
      work: {shape: [96], values: 0, role: inout}
    grid: [2]
    assert: (work[:64] > 0).all()

  - name: through_a_table_of_pointers
    description: 'element \[0\] of the tensor from zeros\(\) .* nothing orders them'
    setup: |
      @triton.jit
      def count(table):
          target = tl.load(table{{ " + tl.program_id(0)" if variant == "right" }}).to(tl.pointer_type(tl.float32))
          source = tl.load(table + 2).to(tl.pointer_type(tl.float32))
          tl.store(target, tl.load(target) + tl.load(source))

      def counted(x):
          sums, unguarded = torch.zeros(2, device=x.device), x * 2
          table = torch.tensor([sums.data_ptr(), sums.data_ptr() + 4, unguarded.data_ptr()], device=x.device)
          count[(2,)](table)
          return sums.sum()
    tensors:
      x: {shape: [1], values: 1}
    call: counted(x)
    assert: result >= 2

  - name: descriptors
    description: 'element \[32, 0\] of the tensor from clone.* program \(1,0,0\) stores it .* while program \(0,0,0\) loads it.*1440 elements'
    matrix:
      made: [in_the_kernel, on_the_host]
    setup: |
      from triton.tools.tensor_descriptor import TensorDescriptor

      @triton.jit
      def shift(source, target):
          {% if made == "in_the_kernel" %}
          source = tl.make_tensor_descriptor(source, [62, 48], [48, 1], [32, 64])
          target = tl.make_tensor_descriptor(target, [62, 48], [48, 1], [32, 64])
          {% endif %}
          row = tl.program_id(0) * 32
          target.store([row, 0], source.load([row + 32, 0]))

      def shifted(x):
          triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device=x.device))
          out = x.clone()
          tensors = [{{ "x" if variant == "right" else "out" }}, out]
          {% if made == "on_the_host" %}
          tensors = [TensorDescriptor.from_tensor(each, [32, 64]) for each in tensors]
          {% endif %}
          shift[(2,)](*tensors)
          return out
    tensors:
      x: {shape: [62, 48]}
    call: shifted(x)
    assert: (result[32:] == 0).all()

  - name: descriptor_too_large
    description: 'x: \d+ elements are read out of bounds, past its end'
    dtypes: [float32, int8]
    kernel: |
      @triton.jit
      def first_rows(x, out):
          tile = tl.make_tensor_descriptor(x, [{{ 30 if variant == "right" else 32 }}, 32], [32, 1], [32, 32]).load([0, 0])
          rows = tl.arange(0, 32)[:, None]
          tl.store(out + rows * 32 + tl.arange(0, 32)[None, :], tile, mask=rows < 30)
    tensors:
      x: {shape: [30, 32]}
      out: {shape: [30, 32]}
    grid: [2]
    expect: {out: x}

  - name: block_pointers
    description: 'out\[16, 0\]: program \([01],0,0\) stores it .* while program \([01],0,0\) stores it'
    skip: {when: "triton_version >= (3, 8)", reason: block pointers are gone}
    kernel: |
      @triton.jit
      def mark(out):
          me = tl.program_id(0)
          block = tl.make_block_ptr(out, (40, 16), (16, 1), (me * {{ 32 if variant == "right" else 16 }}, 0), (32, 16), (1, 0))
          tl.store(block, tl.full((32, 16), 1, tl.float32) + me, boundary_check=(0,))
    tensors:
      out: {shape: [40, 16], role: out}
    grid: [2]
    assert: (out > 0).all()

  - name: discarded_load
    description: 'x: (28|1) elements? (is|are) read out of bounds, (past its end|between its elements).*at: +\S+planted.yaml:\d+'
    layouts: [contiguous, padded]
    kernel: |
      @triton.jit
      def copy(x, out, x_pitch, out_pitch):
          cols = tl.arange(0, 128)
          row = tl.program_id(0)
          values = tl.load(x + row * x_pitch + cols, mask=cols < {{ 100 if variant == "right" else "100 + (row == 1)" }})
          tl.store(out + row * out_pitch + cols, values, mask=cols < 100)
    tensors:
      x: {shape: [2, 100]}
      out: {shape: [2, 100]}
    args: {x_pitch: x.stride(0), out_pitch: out.stride(0)}
    grid: [2]
    expect: {out: x}

  - name: discarded_load_in_a_pipeline
    description: 'a: \d+ elements are read out of bounds, past its end'
    kernel: |
      @triton.jit
      def product(a, b, out, K):
          i = tl.arange(0, 64)
          rows = tl.program_id(0) * 64 + i[:, None]
          total = tl.zeros((64, 64), tl.float32)
          for k in range(0, K, 64):
              left = tl.load(a + rows * K + k + i[None, :], mask=rows < {{ 100 if variant == "right" else 101 }})
              total = tl.dot(left, tl.load(b + (k + i[:, None]) * 64 + i[None, :]), total)
          tl.store(out + rows * 64 + i[None, :], total, mask=rows < 100)
    tensors:
      a: {shape: [100, 256], dtype: float16}
      b: {shape: [256, 64], dtype: float16}
      out: {shape: [100, 64], dtype: float32}
    args: {K: 256}
    grid: [2]
    expect: {out: a @ b}

  - name: borrows_an_input
    description: 'w\[0\]: program \(0,0,0\) (stores it|updates it atomically) at \S+, though w is an input.*128 elements'
    matrix:
      variant: [right, right_adds_zero, wrong_store, wrong_atomic]
    kernel: |
      @triton.jit
      def copy(w, out):
          i = tl.arange(0, 128)
          values = {{ "tl.atomic_add(w + i, 0.0)" if variant == "right_adds_zero" else "tl.load(w + i)" }}
          {% if variant == "wrong_store" %}
          tl.store(w + i, values)
          {% elif variant == "wrong_atomic" %}
          tl.atomic_add(w + i, 1.0)
          tl.atomic_add(w + i, -1.0)
          {% endif %}
          tl.store(out + i, values)
    tensors:
      w: {shape: [128], values: "integers(1, 9)"}
      out: {shape: [128]}
    expect: {out: w}

  - name: loads_before_writing
    description: 'WeakCheck.*element \[5\] of the tensor from empty\(\) at \S+: is loaded at \S+ before it is written, though no result'
    dtypes: [float32, uint8]
    setup: |
      @triton.jit
      def move(source, target, loaded, stored):
          i = tl.arange(0, 256)
          tl.store(target + i, tl.load(source + i, mask=i < loaded), mask=i < stored)

      def through_scratch(x):
          work, out = torch.empty(256, dtype=x.dtype, device=x.device), torch.empty_like(x)
          move[(1,)](x, work, 5, 5)
          move[(1,)](work, out, {{ 5 if variant == "right" else 256 }}, 5)
          return out
    tensors:
      x: {shape: [5], values: "torch.tensor([65, 255, 0, 90, 1])"}  # the poisons of uint8 are among them
    call: through_scratch(x)
    expect: {result: x}

  - name: result_of_unwritten_memory
    description: 'work\[0\]: is loaded at \S+ before it is written, and out depends on it'
    kernel: |
      @triton.jit
      def halve(work, out):
          {{ "tl.store(work, 6)" if variant == "right" }}
          tl.store(out, tl.load(work) // 2)
          tl.store(work, 6)
    tensors:
      work: {shape: [1], dtype: int32, role: out}
      out: {shape: [], dtype: int32, role: out}
    assert: out != -1

  - name: unwritten_memory_matters_under_a_later_config
    description: 'work\[0\]: is loaded at \S+ before it is written, and out depends on it; under autotune config 2'
    kernel: |
      @triton.autotune([triton.Config({"WANTED": wanted}, num_warps=1) for wanted in (0, 1)], key=[])
      @triton.jit
      def halve(work, out, WANTED: tl.constexpr):
          {{ "tl.store(work, 6)" if variant == "right" }}
          tl.store(out, 3)
          tl.store(out, tl.load(work) // 2, mask=tl.program_id(0) < WANTED)
          tl.store(work, 6)
    tensors:
      work: {shape: [1], dtype: int32, role: out}
      out: {shape: [], dtype: int32, role: out}
    assert: out != -1

  - name: reload
    description: 'work(\[\d+\])?: in program \(0,0,0\), warp \d (stores it|updates it atomically) at \S+ and warp \d (loads|stores) it at \S+, with no barrier between'
    skip: &no_warps {when: target == "interpreter", reason: the interpreter has no warps}
    matrix:
      how: [reversed, scalar, overwritten, in_place, after_an_atomic]
    kernel: |
      {% set barrier = "tl.debug_barrier()" if variant == "right" %}
      @triton.jit
      def reload(work, out):
          i = tl.arange(0, 128)
          seen = tl.full((128,), 1, tl.float32)
          {% if how == "scalar" %}
          tl.store(work, 2.0)
          {{ barrier }}
          seen *= tl.load(work)
          {% elif how == "in_place" %}
          seen = tl.load(work + 127 - i)
          {{ barrier }}
          tl.store(work + i, seen + 1)
          {% else %}
          tl.{{ "atomic_add" if how == "after_an_atomic" else "store" }}(work + i, 2.0{{ ", sem='relaxed'" if how == "after_an_atomic" }})
          {{ barrier }}
          {{ "tl.store(work + 127 - i, 3.0)" if how == "overwritten" else "seen = tl.load(work + 127 - i)" }}
          {% endif %}
          tl.store(out + i, seen)
    tensors:
      work: {shape: [128], values: 1, role: scratch}
      out: {shape: [128], role: out}
    assert: (out > 0).all()

  - name: spare_warps
    skip: *no_warps
    matrix:
      variant: [right, right_in_two_warps]
      N: [1, 8, 32, 64]
    kernel: |
      @triton.jit
      def twice(x, out, total, N: tl.constexpr):
          i = tl.program_id(0) * N + tl.arange(0, N)
          tl.store(x + i, tl.load(x + i) * 2)
          again = tl.load(x + i)
          tl.store(out + i, again)
          {% if N > 32 and variant == "right" %}
          tl.debug_barrier()  # a sum across warps may take its parts from the spare ones
          again = tl.load(x + i, volatile=True)
          {% endif %}
          tl.store(total + tl.program_id(0), tl.sum(again))
    tensors:
      x: {shape: [4, N], values: normal()}
      out: {shape: [4, N]}
      total: {shape: [4]}
    options: {num_warps: 4 if variant == "right" else 2}
    grid: [4]
    expect: {x: 2 * x, out: 2 * x, total: 2 * x.sum(1)}

  - name: spare_warps_in_a_sum
    description: 'x\[\d+\]: in program \(0,0,0\), warp [01] stores it .* and warp [23] loads it'
    skip:
      - *no_warps
      - {when: "triton_version < (3, 8)", reason: the spare warps of a sum drop their parts}
    kernel: |
      @triton.jit
      def refill(x, total):
          i = tl.arange(0, 64)
          tl.store(x + i, i + 1)
          {{ "tl.debug_barrier()" if variant == "right" }}
          tl.store(total, tl.sum(tl.load(x + i)))
    tensors:
      x: {shape: [64], values: 1, role: scratch}
      total: {shape: [], role: out}
    assert: total > 0

  - name: one_store_with_a_spare_slot
    description: 'out\[0\]: in program \(0,0,0\), warp \d stores it .* and warp \d stores it'
    skip: *no_warps
    kernel: |
      @triton.jit
      def scatter(out):
          i = tl.arange(0, 128)
          tl.store(out + tl.where(i % 2 == 1, i, 0), i + 1, mask=tl.program_id(0) == 0)
    tensors:
      out: {shape: [128], values: 1, role: inout, mask: "torch.arange(128) != (0 if variant == 'right' else 2)"}
    grid: [2]
    assert: (out[3:] > 0).all()

  - name: release_without_a_barrier
    description: 'out\[\d+\]: .* nothing orders them.*tl.debug_barrier'
    skip:
      - *no_warps
      - {when: "triton_version >= (3, 7)", reason: the compiler may add the barrier}
    kernel: |
      @triton.jit
      def count(lock, out):
          i = tl.arange(0, 128)
          while tl.atomic_cas(lock, 0, 1) == 1:
              pass
          tl.store(out + i, tl.load(out + i, volatile=True) + 1)
          {{ "tl.debug_barrier()" if variant == "right" }}
          tl.atomic_xchg(lock, 0)
    tensors:
      lock: {shape: [], dtype: int32, values: 0, role: scratch}
      out: {shape: [128], values: 0, role: inout}
    grid: [500]
    assert: (out > 0).all()

  - name: fences
    description: 'data\[0\]: .* nothing orders them'
    skip: {when: target != "cuda", reason: it is PTX}
    kernel: |
      @triton.jit
      def fence():
          tl.inline_asm_elementwise("fence.acq_rel.gpu; mov.b32 $0, 0;", "=r", [], tl.int32, False, 1)
          tl.debug_barrier()

      @triton.jit
      def hand_over(flag, data, out):
          i = tl.arange(0, 128)
          if tl.program_id(0) == 0:
              tl.store(data + i, 1.0)
              {{ "fence()" if variant == "right" }}
              tl.atomic_xchg(flag, 1, sem="relaxed")
          else:
              while tl.load(flag, volatile=True) == 0:
                  pass
              fence()
              tl.store(out + i, tl.load(data + i))
    tensors:
      flag: {shape: [], dtype: int32, values: 0, role: scratch}
      data: {shape: [128], values: 2, role: scratch}
      out: {shape: [128], role: out}
    grid: [2]
    assert: (out > 0).all()

  - name: not_inlined
    description: 'out\[0\]: program \([01],0,0\) stores it .* while program \([01],0,0\) stores it'
    kernel: |
      @triton.jit(noinline=True)
      def put(where, value):
          tl.store(where, value)

      @triton.jit
      def mark(out):
          put(out{{ " + tl.program_id(0)" if variant == "right" }}, tl.program_id(0) + 1)
    tensors:
      out: {shape: [2], dtype: int32, values: 0, role: inout}
    grid: [2]
    assert: out[0] > 0

  - name: all_wait_for_all
    description: 'parts\[\d\]: .* nothing orders them'
    skip: {when: target == "interpreter", reason: its programs run one after another}
    kernel: |
      @triton.jit
      def exchange(arrived, parts, out):
          me = tl.program_id(0)
          tl.store(parts + me, 2.0)
          tl.atomic_add(arrived, 1, sem="release")
          while tl.atomic_add(arrived, 0, sem="{{ 'acquire' if variant == 'right' else 'relaxed' }}") < 8:
              pass
          tl.store(out + me, tl.sum(tl.load(parts + tl.arange(0, 8), volatile=True)))
    tensors:
      arrived: {shape: [], dtype: int32, values: 0, role: scratch}
      parts: {shape: [8], values: 1, role: scratch}
      out: {shape: [8], role: out}
    grid: [8]
    assert: (out >= 8).all()

  - name: clusters
    description: 'out\[1024\]: program \([01],0,0\) stores it .* while program \([01],0,0\) stores it'
    skip: {when: sm < 90, reason: it needs clusters}
    kernel: |
      @triton.jit
      def mark(out):
          tl.store(out + tl.program_id(0) * {{ 2048 if variant == "right" else 1024 }} + tl.arange(0, 2048), tl.program_id(0) + 1)
    tensors:
      out: {shape: [4096], values: 0, role: inout}
    options: {num_ctas: 2}
    grid: [2]
    assert: (out[:3072] > 0).all()

  - name: hundreds_of_accesses  # on a GPU they share one recording function
    description: |
      wrong_store: out\[1, 0, 0\]: program \([01],0,0\) stores it .* while program \([01],0,0\) stores it
      wrong_load: x: 128 elements are read out of bounds, past its end
    matrix:
      variant: [right, wrong_store, wrong_load]
    kernel: |
      @triton.jit
      def copy(x, out):
          i = tl.arange(0, 128)
          start = tl.program_id(0) * 210 * 128
          for row in tl.static_range(210):
              tl.store(out + start + row * 128 + i, tl.load(x + start + row * 128 + i))
          after = start + 210 * 128 + i
          {% if variant == "wrong_store" %}
          tl.store(out + after, -1.0, mask=tl.program_id(0) == 0)
          {% elif variant == "wrong_load" %}
          tl.store(out + after, tl.load(x + after), mask=tl.program_id(0) == 2)
          {% endif %}
    tensors:
      x: {shape: [2, 210, 128], values: "uniform(1, 2)"}
      out: {shape: [2, 210, 128], role: out}
    grid: [2]
    assert: (out[:, 1:] == x[:, 1:]).all()

  - name: race_that_spoils_the_values
    description: '\Aout\[0\]: program \(\d,0,0\) stores it .* nothing orders them.*\nout: \d of 2 elements (is|are) wrong'
    kernel: |
      @triton.jit
      def mark(out):
          tl.store(out{{ " + tl.program_id(0)" if variant == "right" }}, tl.program_id(0) + 1)
    tensors:
      out: {shape: [2], dtype: int32, values: 0}
    grid: [2]
    expect: {out: "torch.tensor([1, 2])"}
