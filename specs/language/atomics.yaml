specrun: 1
description: Every atomic, with what it returns, under masks, contention and each memory order.
defaults:
  template: atomic_block
tests:
  - name: integers
    ops: &all [add, max, min, and, or, xor, xchg, cas]
    dtypes: [int32, uint32, int64, uint64]
    xfail:
      - when: op == "xchg" and arch == "gfx942" and triton_version < (3, 7)
        reason: &exchange the compiler calls an exchange intrinsic that LLVM lacks
        strict: false

  - name: floats
    ops: [add, max, min, xchg, cas]
    dtypes: [float32, float64]
    xfail:
      - when: op == "min" and dtype == float64 and target == "interpreter" and triton_version < (3, 8)
        reason: &old the interpreter returns wrong old values from atomic_min on float64
      - when: op == "xchg" and arch == "gfx942" and triton_version < (3, 7)
        reason: *exchange
        strict: false
      - when: op == "cas" and arch == "gfx942" and triton_version < (3, 7)
        reason: &float_cas cas on floats does not compile
        strict: false
      - when: op == "xchg" and dtype == float64 and arch == "gfx942" and triton_version[:2] == (3, 9)
        reason: the compiler aborts on an exchange of float64
        strict: false

  - name: halves
    description: Two neighbours share a word, and a mask may take only one of them.
    ops: [add]
    dtypes: [float16, bfloat16]
    shapes: [[], 2, 1024]
    matrix: {mask: [none, prefix, alternate]}
    xfail:
      - when: dtype == float16 and shape == (1024,) and mask != "none" and arch == "gfx942" and triton_version < (3, 7)
        reason: the compiler aborts on a masked add of float16
        strict: false

  - name: narrow_cas
    ops: [cas]
    dtypes: [int16, float16]
    xfail:
      - when: dtype == float16 and arch == "gfx942" and triton_version < (3, 7)
        reason: *float_cas
        strict: false

  - name: sizes
    description: In a small block several threads hold each element, and only one of them may apply it.
    ops: [add, xchg, cas]
    dtypes: [int32, float32]
    shapes: [[], 1, 8, 1024, [2, 4], [16, 64]]
    matrix: {num_warps: [8]}
    xfail:
      - when: op == "xchg" and sum(shape) > 1 and arch == "gfx942" and triton_version < (3, 7)
        reason: *exchange
        strict: false
      - when: op == "cas" and dtype == float32 and arch == "gfx942" and triton_version < (3, 7)
        reason: *float_cas
        strict: false

  - name: masks
    ops: [add, min, xor]
    dtypes: [int32, float32]
    shapes: [8, 1024]
    matrix: {mask: [prefix, alternate, nothing]}
    exclude: op == "xor" and dtype == float32

  - name: contended
    ops: [add, max, min, xor]
    dtypes: [int64, float32]
    matrix:
      shape, sharing: [[[8], 8], [[1024], 4], [[16, 32], 16]]
    exclude: op == "xor" and dtype == float32

  - name: result_unused
    ops: [add, max]
    dtypes: [int32, float32]
    shapes: [4, 1024]
    matrix: {returns: [false], sem: [relaxed]}

  - name: signed_zeros_and_infinities
    ops: [max, min]
    dtypes: [float32, float64]
    tensors:
      x: {values: "torch.tensor([-0.0, 0.0, inf, -inf, -1, 1, lowest], dtype=float64)[integers(0, 7)]"}
    xfail:
      - when: op == "min" and dtype == float64 and target == "interpreter" and triton_version < (3, 8)
        reason: *old

  - name: ordering
    ops: [add, cas]
    dtypes: [int32]
    matrix: {sem: [acquire, release, acq_rel, relaxed], scope: [cta, gpu, sys]}
    ir: {stage: ptx, contains: ['atom\S*\.{{ sem }}', 'atom\S*\.{{ scope }}']}

  - name: tickets
    description: Every program draws another number, and all its threads learn which.
    template: null
    matrix: {num_warps: [1, 8], draws: [1, 3]}
    kernel: |
      @triton.jit
      def draw(counter, tickets, draws):
          for turn in range(draws):
              ticket = tl.atomic_add(counter, 1)
              tl.store(tickets + ticket * 256 + tl.arange(0, 256), ticket)
    tensors:
      counter: {shape: [], dtype: int32, values: 0}
      tickets: {shape: [40 * draws, 256], dtype: int32}
    grid: [40]
    expect:
      counter: 40 * draws
      tickets: torch.arange(40 * draws)[:, None].expand(-1, 256)

  - name: lock
    template: null
    matrix: {num_warps: [1, 4]}
    kernel: |
      @triton.jit
      def add_under_lock(lock, total):
          i = tl.arange(0, 128)
          while tl.atomic_cas(lock, 0, 1) == 1:
              pass
          tl.store(total + i, tl.load(total + i, volatile=True) + i)
          tl.debug_barrier()
          tl.atomic_xchg(lock, 0)
    tensors:
      lock: {shape: [], dtype: int32, values: 0}
      total: {shape: [128], dtype: int32, values: 0}
    grid: [50]
    expect: {lock: 0, total: 50 * torch.arange(128)}
    timeout: 60

  - name: load_store_poll
    template: block
    ops:
      load: {code: tl.atomic_load(xs + at)}
      store:
        body: |
          tl.atomic_store(out + at, x)
          tl.debug_barrier()
          result = tl.atomic_load(out + at, sem="relaxed")
      poll: {code: "tl.atomic_poll(xs + at, 3, timeout_ns=0)", ref: x == 3, dtype: bool}
    dtypes: [int32, int64]
    raises: {when: "triton_version < (3, 9)", type: AttributeError, match: atomic_}
