specrun: 1
description: What the language forbids is refused when it is compiled. `says` is part of the message.
tests:
  - name: refused
    template: block
    raises: {type: CompilationError, match: "{{ op.says }}"}
    ops:
      arange_of_three: {code: "tl.arange(0, 3)", says: power of 2}
      arange_backwards: {code: "tl.arange(8, 4)", says: greater than}
      arange_at_run_time: {code: "tl.arange(0, tl.program_id(0))", says: constexpr}
      block_too_large: {code: "tl.zeros([2048, 1024], tl.int8)", says: exceeds}
      side_of_three: {code: "tl.full([3], 0, tl.int8)", says: power of 2}
      shapes_that_do_not_broadcast: {code: x + x.T, says: incompatible dimensions}
      broadcast_to_smaller: {code: "tl.broadcast_to(x, 8, 8)", says: Cannot broadcast}
      reshape_to_another_size: {code: "tl.reshape(x, 8, 8)", says: number of elements}
      repeated_dimension: {code: "tl.permute(x, 0, 0)", says: permutation}
      new_dimension_out_of_range: {code: "tl.expand_dims(x, 4)", says: invalid axis}
      element_index: {code: "x[0]", says: unsupported tensor index}
      slice: {code: "x[2:4]", says: unsupported tensor index}
      reduction_axis: {code: "tl.sum(x, 2)", says: axis}
      scan_axis: {code: "tl.cumsum(x, 2)", says: axis}
      xor_sum_of_floats: {code: "tl.xor_sum(x, 0)", says: integers}
      sort_along_columns: {code: "tl.sort(x, 0)", says: minor dimension}
      histogram_of_floats: {code: "tl.histogram(x.ravel(), 8)", says: integer}
      gather_by_floats: {code: "tl.gather(x, x, 0)", says: integer}
      dot_of_unequal_depths: {code: "tl.dot(x, x)", says: not compatible|reduction dim|must be equal}
      dot_of_two_dtypes: {code: "tl.dot(x, x.T.to(tl.float16))", says: same dtype}
      dot_precision: {code: "tl.dot(x, x.T, input_precision='exact')", says: input_precision}
      fourth_grid_axis: {code: tl.program_id(3), says: "0, 1, or 2"}
      load_of_a_number: {code: tl.load(x), says: Unsupported ptr type}
      other_without_mask: {code: "tl.load(xs + at, other=0)", says: mask}
      block_through_a_scalar_pointer: {code: "tl.store(out, x)", says: block}
      cache_modifier: {code: "tl.load(xs, cache_modifier='.no')", says: (?i)cache modifier}
      memory_order: {code: "tl.atomic_add(out + at, x, sem='strict')", says: not supported}
      atomic_on_bytes: {code: "tl.atomic_add(out.to(tl.pointer_type(tl.int8)), 1)", says: does not support}
      hint_of_another_rank: {code: "tl.multiple_of(at, 4)", says: Shape of input}
      undefined_name: {body: "if steps == 0:\n    late = x\nresult = late", says: late}
      dtype_changed_in_a_loop: {body: "for _ in range(steps):\n    x = x.to(tl.int32)", says: Loop-carried}
      branches_of_two_shapes: {body: "if tl.program_id(0) == 0:\n    x = x.T", says: "type|redefine"}
      block_as_condition: {body: "if x > 0:\n    x = -x", says: ambiguous}
      break: {body: "for _ in range(steps):\n    break", says: unsupported AST node}
      constexpr_assigned_again: {body: "axis: tl.constexpr = 1", says: cannot be reassigned}

  - name: refused_without_a_clear_message
    template: block
    raises: {type: CompilationError}
    ops:
      split_of_sixteen: {code: tl.split(x)}
      return_in_a_loop: {body: "for _ in range(steps):\n    return"}

  - name: store_through_const
    kernel: |
      @triton.jit
      def overwrite(x: tl.const):
          tl.store(x, 0)
    tensors: {x: {shape: []}}
    raises: {type: CompilationError, match: constant pointer}

  - name: plain_global
    setup: SCALE = 3
    kernel: |
      @triton.jit
      def scale(x):
          tl.store(x, SCALE)
    tensors: {x: {shape: []}}
    raises: {type: CompilationError, match: Cannot access global variable}
