specrun: 1
description: Assertions and printing, at compile time and on the device, and inline assembly.
defaults:
  template: block
  dtypes: [int32]
  shapes: [4]
tests:
  - name: static_assert
    ops:
      holds: {body: "tl.static_assert(x.shape[0] == 4, 'four')\nresult = x"}
      fails: {body: "tl.static_assert(x.shape[0] == 5, 'five are needed')\nresult = x"}
    raises: {when: op == "fails", type: CompileTimeAssertionFailure, match: five are needed}

  - name: static_print
    description: It prints when the kernel is compiled, so the cache is passed by.
    ops: {print: {body: "tl.static_print('side', 4, x.dtype)\nresult = x"}}
    env: {TRITON_ALWAYS_COMPILE: "1"}
    assert: "'side 4 int32' in stdout"

  - name: device_assert_holds
    ops:
      always: {body: "tl.device_assert(x < 9, 'too large')\nresult = x"}
      masked: {body: "tl.device_assert(at < 2, 'too large', mask=at < 2)\nresult = x"}
    options: {debug: true}

  - name: device_assert_needs_debug
    ops: {fails: {body: "tl.device_assert(x > 9, 'too small')\nresult = x"}}

  - name: device_assert_fires
    ops:
      one_element: {body: "tl.device_assert(at != 3, 'three')\nresult = x"}
      statement: {body: "assert tl.sum(x) > 99, 'small'\nresult = x"}
      overflow: {code: tl.abs(x) + 1 + 2147483647}
    options: {debug: true}
    raises:
      - {when: op == "statement" and target == "interpreter", type: AssertionError, match: small}
      - {type: RuntimeError, match: device-side assert|HIP error}

  - name: device_print
    ops:
      signed: {call: "tl.device_print('value', x)", shows: "-77"}
      narrow: {call: "tl.device_print('value', x.to(tl.int8))", shows: "-77"}
      unsigned: {call: "tl.device_print('value', x.to(tl.uint32))", shows: "4294967219"}
      wide: {call: "tl.device_print('value', x.to(tl.int64) << 32)", shows: "-330712481792"}
      float: {call: "tl.device_print('value', (x / 2).to(tl.float16))", shows: "-38.5"}
      hex: {call: "tl.device_print('value', x * x, hex=True)", shows: "1729"}
      scalar: {call: "tl.device_print('value', tl.sum(x))", shows: "-71"}
      second_operand: {call: "tl.device_print('value', x, x * 3)", shows: "-231"}
    template: null
    kernel: |
      @triton.jit
      def show(xs):
          x = tl.load(xs + tl.arange(0, 4))
          {{ op.call }}
    tensors: {xs: {values: [1, 2, 3, -77]}}
    assert: ["'value' in stdout", op.shows in stdout]

  - name: inline_asm
    ops:
      two_operands:
        code: tl.inline_asm_elementwise("sub.s32 $0, $1, $2;", "=r,r,r", [x, y], tl.int32, True, 1)
        ref: x - y
        ptx: sub\.s32
      broadcast_operand:
        code: tl.inline_asm_elementwise("sub.s32 $0, $1, $2;", "=r,r,r", [x, tl.sum(y)], tl.int32, True, 1)
        ref: x - y.sum()
        ptx: sub\.s32
      two_results:
        code: >-
          tl.inline_asm_elementwise("{ .reg .s32 t; min.s32 t, $2, $3; max.s32 $1, $2, $3; mov.b32 $0, t; }",
          "=r,=r,r,r", [x, y], (tl.int32, tl.int32), True, 1)[1]
        ref: np.maximum(x, y)
        ptx: max\.s32
      packed:
        code: tl.inline_asm_elementwise("not.b32 $0, $1;", "=r,r", [x.to(tl.int8)], tl.int8, True, 4)
        ref: ~x
        dtype: int8
        ptx: not\.b32
      impure_and_unused:
        body: |
          tl.inline_asm_elementwise("mov.u32 $0, %clock;", "=r", [], tl.int32, False, 1)
          result = x
        ptx: "%clock"
    shapes: [4, 1024]
    matrix: {shape_y: [same]}
    ir: {stage: ptx, contains: "{{ op.ptx }}"}
    skip: {when: target == "hip", reason: the assembly is PTX}

  - name: inline_asm_on_either_vendor
    ops:
      copy:
        code: >-
          tl.inline_asm_elementwise("v_not_b32 $0, $1" if tl.target_info.is_hip() else "not.b32 $0, $1;",
          "=v,v" if tl.target_info.is_hip() else "=r,r", [x], tl.int32, True, 1)
        ref: ~x
    ir: [{stage: ptx, contains: not\.b32}, {stage: amdgcn, contains: v_not_b32}]
