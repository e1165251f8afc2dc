specrun: 1
description: Loads and stores through offsets, masks, hints, block pointers and tensor descriptors.
tests:
  - name: offsets
    description: Each looks contiguous, constant or aligned in part, and is not so throughout.
    template: address
    ops:
      shifted: i + 1
      reversed: 1023 - i
      from_argument: n - i
      doubled: i * 2 - 1024
      halved: i // 2
      negative_quotient: (i - 64) // 32
      shifted_quotient: (i + 2) // 4
      remainder: i % 6
      shifted_remainder: (i + 2) % 8
      negative_remainder: (i - 64) % 32
      remainder_by_argument: i % n
      varying_divisor: i % (2 << (i // 512))
      rows_of_six: i // 6 * 8 + i % 6
      overlapping_rows: i // 8 + i % 8
      xor: i ^ 1
      or: i | 2
      and: i & -3
      shifts: (i >> 2) << 1
      minimum: tl.minimum(i, 514)
      maximum: tl.maximum(i, n + 1)
      larger_of_two: tl.maximum(i, i // 2 + 257)
      where: tl.where(i < 514, i, i + 4)
      where_odd: tl.where(i % 2 == 0, i, i + 16)
      abs: tl.abs(i - 512)
    matrix:
      use, dtype, num_warps: [[load, float32, 4], [rows, float32, 1], [store, int8, 2]]
    xfail:
      - when: >-
          op in ["n - i", "i % (2 << (i // 512))", "tl.where(i % 2 == 0, i, i + 16)"] and use == "rows" and sm == 90
          and triton_version < (3, 7)
        reason: &misaligned the rows are taken for aligned, and a wide load faults
      - when: >-
          op in ["n - i", "i % (2 << (i // 512))", "tl.where(i % 2 == 0, i, i + 16)"] and use == "rows" and target !=
          "interpreter" and triton_version < (3, 7)
        reason: *misaligned
        strict: false
      - when: op == "(i - 64) // 32" and use != "store" and sm == 90 and triton_version[:2] in [(3, 6), (3, 9)]
        reason: &quotient the quotient of a negative range is taken for constant over each run
      - when: op == "(i - 64) // 32" and use != "store" and target != "interpreter"
        reason: *quotient
        strict: false
      - when: op == "(i - 64) % 32" and use != "rows" and sm == 90 and triton_version[:2] in [(3, 6), (3, 9)]
        reason: &remainder the remainder of a negative range is taken for contiguous
      - when: op == "(i - 64) % 32" and use != "rows" and target != "interpreter"
        reason: *remainder
        strict: false

  - name: masks
    template: address
    ops:
      below: i < n
      up_to: i <= n
      above: i > n
      from: i >= n
      mirrored: n >= i
      equal: i == n
      unequal: i != n
      shifted: i + 1 < n
      falling: n - i > 0
      band: (i >= 16) & (i < n + 2)
      negative_quotient: (i - 64) // 32 == -1
      negative_remainder: (i - 64) % 16 < 0
    matrix:
      use, dtype, n: [[load_mask, float16, 48], [store_mask, int8, 48], [load_mask, float32, 50]]
    xfail:
      - when: op.startswith("(i - 64) //") and sm == 90 and triton_version[:2] in [(3, 6), (3, 9)]
        reason: *quotient
      - when: op.startswith("(i - 64) //") and target != "interpreter"
        reason: *quotient
        strict: false
      - when: op.startswith("(i - 64) %") and sm == 90 and triton_version[:2] in [(3, 6), (3, 9)]
        reason: *remainder
      - when: op.startswith("(i - 64) %") and target != "interpreter"
        reason: *remainder
        strict: false

  - name: hints
    description: A true hint changes no value.
    template: address
    ops:
      multiple_of: tl.multiple_of(i // 16 * 16, 16)
      max_contiguous: tl.max_contiguous(tl.multiple_of((i + 16) % n, 16), 16)
      max_constancy: tl.max_constancy(i // n, 16)
    dtypes: [int8, float32]
    matrix: {use: [load, store]}

  - name: hint_widens_the_load
    template: address
    ops: {hinted: "tl.max_contiguous(tl.multiple_of((i * i + i) // (i + 1), 16), 16)"}
    ir: {stage: ptx, contains: 'ld\.global\.v4'}

  - name: masked
    template: window
    dtypes: [bool, int8, int16, int64, floats, bfloat16, float8_e5m2]
    layouts: [contiguous, transposed, misaligned]

  - name: windows
    template: window
    ops: [masked, block_pointer, descriptor, host_descriptor]
    dtypes: [int8, float32]
    matrix:
      shape, tile, corner:
        - [[20, 48], [8, 32], [3, 16]]
        - [[20, 48], [8, 32], [16, 32]]
        - [[20, 48], [8, 32], [24, 0]]
        - [[3, 16], [64, 64], [0, 0]]
        - [[3, 5, 32], [2, 4, 16], [2, 3, 16]]
        - [[2, 3, 2, 3, 16], [2, 2, 1, 2, 16], [1, 0, 1, 2, 0]]
    raises: &removed
      when: op == "block_pointer" and triton_version >= (3, 9)
      type: CompilationError
      match: removed

  - name: before_the_start
    template: window
    ops: [masked, block_pointer]
    layouts: [padded, transposed, strided]
    matrix: {corner: [[-3, -5]]}
    raises: *removed

  - name: nan_padding
    template: window
    ops: [masked, block_pointer, descriptor, host_descriptor]
    dtypes: [floats, bfloat16]
    matrix: {padding: ["nan"]}
    raises: *removed

  - name: descriptor_atomics
    template: window
    ops: [descriptor]
    matrix:
      - {dtype: [int32, uint32], update: [add, max, min, and, or, xor]}
      - {dtype: [float16, float32], update: [add]}

  - name: descriptor_in_a_loop
    setup: |
      triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device=device))
    dtypes: [float16]
    matrix: {K: [32, 208], num_stages: [1, 3]}
    kernel: |
      @triton.jit
      def product(a, b, out, K):
          left = tl.make_tensor_descriptor(a, [50, K], [K, 1], [64, 32])
          right = tl.make_tensor_descriptor(b, [40, K], [K, 1], [64, 32])
          total = tl.zeros([64, 64], tl.float32)
          for start in range(0, K, 32):
              total += tl.dot(left.load([0, start]), right.load([0, start]).T)
          tl.make_tensor_descriptor(out, [50, 40], [40, 1], [64, 64]).store([0, 0], total)
    tensors:
      a: {shape: [50, K], values: "integers(-4, 5)"}
      b: {shape: [40, K], values: "integers(-4, 5)"}
      out: {shape: [50, 40], dtype: float32}
    expect: {out: a @ b.T}
    tolerance: {atol: 0}

  - name: pointers
    template: block
    ops:
      other_is_a_block: {code: "tl.load(xs + at, mask=y > 0, other=y)", ref: "np.where(y > 0, x, y)"}
      other_is_cast: {code: "tl.load(xs + at, mask=y > 0, other=2.0)", ref: "np.where(y > 0, x, 2)"}
      mask_of_rows:
        code: tl.load(xs + at, mask=tl.arange(0, 8)[:, None] < 5, other=9)
        ref: np.where(positions_in(x) < 80, x, 9)
      scalar_masked_off: {code: "tl.load(xs + 2**30, mask=steps > 1, other=9)", ref: np.int64(9)}
      selected_by_its_mask:
        code: tl.where(y > 0, tl.load(xs + at, mask=y > 0, other=5), y)
        ref: np.where(y > 0, x, y)
      selected_by_another_mask:
        code: tl.where(y > 0, tl.load(xs + at, mask=y > 3, other=5), y)
        ref: np.where(y > 0, np.where(y > 3, x, 5), y)
      chosen_pointer: {code: "tl.load(tl.where(x > y, xs + at, ys + at))", ref: "np.maximum(x, y)"}
      indirect: {code: tl.load(xs + y.to(tl.int32) + 8), ref: "x.ravel()[y.astype(int) + 8]"}
      subtracted: {code: tl.load(xs + 127 + -at), ref: np.flip(x)}
      narrow_offsets:
        code: tl.load(xs + -128 + tl.full(SHAPE, 127, tl.int8) + tl.full(SHAPE, 2, tl.int8))
        ref: np.full_like(x, x.flat[1])
      unsigned_offsets: {code: tl.load(xs + -128 + (at + 128).to(tl.uint8))}
      offsets_beyond_int32: {code: tl.load(xs + -2**32 + (at + 2**30) + 2**30 + 2**30 + 2**30)}
      through_an_integer: {code: "tl.load(xs.to(tl.int64).to(tl.pointer_type(x.dtype)) + at)"}
      after_a_barrier:
        body: |
          tl.store(out + at, x)
          tl.debug_barrier()
          result = tl.load(out + (127 - at))
          tl.debug_barrier()
        ref: np.flip(x)
    dtypes: [int8, float32]
    matrix: {shape_y: [same]}
    xfail:
      - when: op == "chosen_pointer" and arch == "gfx942" and triton_version < (3, 7)
        reason: where on pointers into two tensors fails an assertion in the compiler
        strict: false

  - name: cache_hints
    template: block
    ops:
      ca: {code: "tl.load(xs + at, cache_modifier='.ca')", ptx: 'ld\.global\.ca'}
      cg: {code: "tl.load(xs + at, cache_modifier='.cg')", ptx: 'ld\.global\.cg'}
      cv: {code: "tl.load(xs + at, cache_modifier='.cv')", ptx: 'ld\.global\.cv'}
      volatile: {code: "tl.load(xs + at, volatile=True)", ptx: 'ld\.volatile\.global'}
      evict_first: {code: "tl.load(xs + at, eviction_policy='evict_first')", ptx: 'ld\.global\S*evict_first'}
      evict_last: {code: "tl.load(xs + at, eviction_policy='evict_last')", ptx: 'ld\.global\S*evict_last'}
    ir: {stage: ptx, contains: "{{ op.ptx }}"}
    xfail:
      - when: op == "cv" and target != "hip" and triton_version < (3, 8)
        reason: the cache modifier .cv is dropped

  - name: store_cache_hints
    matrix:
      modifier, policy: [[.wb, ""], [.cg, ""], [.cs, ""], [.wt, ""], ["", evict_first], ["", evict_last]]
    shapes: [128]
    kernel: |
      @triton.jit
      def copy(x, out, modifier: tl.constexpr, policy: tl.constexpr):
          i = tl.arange(0, 128)
          tl.store(out + i, tl.load(x + i), cache_modifier=modifier, eviction_policy=policy)
    tensors: {x: {}, out: {}}
    expect: {out: x}
    tolerance: {exact: true}
    ir: {stage: ptx, contains: 'st\.global\S*{{ modifier }}{{ policy }}'}
