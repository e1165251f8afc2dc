specrun: 1
description: Branches, loops, helpers and constexprs.
tests:
  - name: branches
    template: program
    matrix: {called: [inline, noinline, constants, mapped]}
    ops:
      chain: |
        if a > b:
            r = a - b
        elif a == b:
            r = c
        else:
            r = b * c
        return r
      no_else: |
        r = a
        if b > 3:
            r += c
            if a < 0:
                r *= 2
        return r
      early_return: |
        if a < 0:
            return b
        if b > 4:
            if c > 1:
                return a + 100
        return c
      conditional_expression: "return (a if a > b else b) + (c if c > 2 else -c)"
      boolean_operators: "return a if (a > 0 and b > 3) or not (c < 5) else b"
      integer_as_condition: |
        r = c
        if a:
            r = b
        return r
      swap: |
        p, q = a, b
        if a > b:
            p, q = q, p
        return 100 * p + q

  - name: loops
    description: The triples of bounds include empty ranges, negative ones and a last step that falls short.
    template: program
    matrix: {called: [inline, constants, mapped]}
    ops:
      bounds: |
        r = 1
        for i in range(a, b, c):
            r = 3 * r + i
        return r
      downward: |
        r = 1
        for i in range(b, a, -2):
            r = 3 * r + i
        return r
      carried_values_rotate: |
        p, q, r = a + 0, b + 0, c + 0
        for i in range(b):
            p, q, r = q, r, p + i
        return 10000 * p + 100 * q + r
      branch_inside: |
        r = 0
        for i in range(a, b):
            if (i & 1) == 0:
                r += i
            else:
                r -= c
        return r
      triangle: |
        r = 0
        for i in range(a, b):
            for j in range(i, c):
                r += i * j + 1
        return r
      bound_changed_inside: |
        n, r = b + 0, 0
        for i in range(n):
            n -= 1
            r += n
        return r
      while: |
        i, r = a + 0, 0
        while i < b:
            r = 2 * r + i
            i += c
        return 100 * r + i
      while_around_for: |
        i, r = a + 0, 0
        while tl.condition(i < b, disable_licm=True):
            for j in range(c):
                r += i + j
            i += 2
        return r
      static_range: |
        r = a
        for i in tl.static_range(7, 0, -3):
            if i == 4:
                r *= b
            else:
                r += i * c
        return r

  - name: loop_hints
    description: No hint may change which steps run.
    template: program
    matrix: {called: [inline, constants]}
    ops:
      unrolled: |
        r = 1
        for i in tl.range(a, b, c, loop_unroll_factor=3):
            r = 3 * r + i
        return r
      unrolled_downward: |
        r = 1
        for i in tl.range(b, a, -1, loop_unroll_factor=4):
            r = 2 * r + i
        return r
      staged: |
        r = 1
        for i in tl.range(a, b, c, num_stages=3, disable_licm=True):
            r = 3 * r + i
        return r
      flattened: |
        r = 0
        for i in tl.range(c, flatten=True):
            r += 100
            for j in tl.range(a, b):
                r += i + j
        return r
      flattened_triangle: |
        r = 0
        for i in tl.range(a, b, flatten=True):
            for j in tl.range(i, c):
                r += i * j + 1
            r += 100
        return r
      flattened_siblings: |
        r = 0
        for i in tl.range(c, flatten=True):
            for j in tl.range(a * a):
                r += j
            for k in tl.range(b * b):
                r += i
        return r
    xfail:
      - when: called == "inline" and "loop_unroll_factor=3" in op and sm == 90 and triton_version < (3, 7)
        reason: &unrolled an unrolled loop runs though its end lies below its start
      - when: called == "inline" and "loop_unroll_factor=3" in op and target != "interpreter"
        reason: *unrolled
        strict: false
      - when: called == "inline" and "in tl.range(a, b):" in op and sm == 90 and triton_version < (3, 7)
        reason: &flattened a flattened inner loop runs once though its end lies below its start
      - when: >-
          called == "inline" and "in tl.range(a, b):" in op and target != "interpreter" and triton_version < (3, 7)
        reason: *flattened
        strict: false

  - name: wide_bounds
    template: program
    dtypes: [int64]
    matrix:
      values: {beyond_int32: [[4294967290, 4294967300, 3], [-8589934592, 8589934592, 4294967296]]}
    ops:
      bounds: |
        r = a - a
        for i in range(a, b, c):
            r = 3 * r + i
        return r

  - name: pipelined_loads
    description: A load is fetched steps ahead, yet must see no step that does not run.
    matrix: {steps: [0, 1, 2, 5], stages: [2, 4], indirect: [false, true]}
    kernel: |
      @triton.jit
      def weighted(x, order, out, steps, stages: tl.constexpr, indirect: tl.constexpr):
          i = tl.arange(0, 256)
          total = tl.full([256], 1, tl.int32)
          for step in tl.range(steps, num_stages=stages):
              row = tl.load(order + step) if indirect else step
              total = 3 * total + tl.load(x + row * 256 + i, mask=i < 200, other=7)
          tl.store(out + i, total)
    tensors:
      x: {shape: [5, 256], dtype: int32, values: "integers(-99, 99)"}
      order: {shape: [5], dtype: int32, values: [3, 0, 4, 4, 1]}
      out: {shape: [256], dtype: int32}
    expect:
      out: >-
        torch.full([256], 3**steps) + sum(3**(steps - 1 - step)
        * x[order[step] if indirect else step].where(torch.arange(256) < 200, 7) for step in range(steps))

  - name: memory_carried_by_a_loop
    description: Each step reads what the step before has stored, so the load may be neither hoisted nor fetched early.
    matrix: {hint: {plain: "", unrolled: "loop_unroll_factor=2"}, size: [1, 128]}
    kernel: |
      @triton.jit
      def doubling(cell, steps, size: tl.constexpr):
          i = tl.arange(0, size)
          for step in tl.range(steps, {{ hint }}):
              value = tl.load(cell + i)
              tl.debug_barrier()
              tl.store(cell + i, 2 * value + step)
              tl.debug_barrier()
    tensors: {cell: {shape: [size], dtype: int32, values: "integers(1, 99)"}}
    args: {steps: 3}
    expect: {cell: 8 * cell + 4}

  - name: grid
    matrix: {sizes: [[1, 1, 1], [5, 1, 1], [2, 3, 4]]}
    kernel: |
      @triton.jit
      def locate(out):
          i, j, k = tl.program_id(0), tl.program_id(1), tl.program_id(2)
          if i == 1:
              return
          cell = out + (i * tl.num_programs(1) + j) * tl.num_programs(2) + k
          tl.store(cell, 1000 * tl.num_programs(0) + 100 * i + 10 * j + k)
    tensors: {out: {shape: sizes, dtype: int32, values: -1}}
    grid: sizes
    expect:
      out: "np.fromfunction(lambda i, j, k: np.where(i == 1, -1, 1000 * sizes[0] + 100 * i + 10 * j + k), sizes)"

  - name: helpers
    template: block
    setup: |
      SCALE = tl.constexpr(3)

      @triton.jit
      def affine(x, gain=2, shift: tl.constexpr = 1):
          return x * gain + shift

      @triton.jit
      def twice(function: tl.constexpr, x):
          return function(function(x))

      @triton.jit
      def power(x, n: tl.constexpr):
          if n == 1:
              return x
          else:
              return x * power(x, n - 1)

      @triton.jit
      def plus_if_given(x, other=None):
          if other is not None:
              x += other
          return x

      @triton.constexpr_function
      def bits_needed(n):
          return int(n).bit_length()

      @triton.jit
      def quotient_and_rest(a, b):
          if b == 0:
              return b, a
          else:
              return a // b, a % b

    ops:
      defaults: {code: affine(x), ref: 2 * x + 1}
      keywords: {code: "affine(x, shift=5, gain=y)", ref: x * y + 5}
      function_as_argument: {code: "twice(affine, x)", ref: 4 * x + 3}
      recursion: {code: "power(x, 3)", ref: x**3}
      none: {code: "plus_if_given(x) * plus_if_given(x, y)", ref: x * (x + y)}
      global_constexpr: {code: x * SCALE, ref: 3 * x}
      constexpr_function: {code: "x + bits_needed(x.shape[1])", ref: x + 5}
      dtype_as_condition: {code: x + 1 if x.dtype.is_int() else x - 1, ref: x + 1}
      dead_branch_is_not_compiled: {code: "x if axis == 0 else tl.arange(0, 3)"}
      comprehension: {code: "[x * k for k in (2, 3, 4)][1]", ref: 3 * x}
      builtin_min_max: {code: "min(x, y) - max(x, 0)", ref: "np.minimum(x, y) - np.maximum(x, 0)"}
      mapped_with_two_results:
        code: tl.map_elementwise(quotient_and_rest, x, y)[1]
        ref: np.where(y == 0, x, np.fmod(x, y))
      assume:
        body: |
          tl.assume(steps > 0)
          result = (x - steps) // 2
        ref: np.trunc((x - steps) / 2)
    dtypes: [int32]
    shapes: [[2, 16]]
    matrix: {shape_y: [same]}
