specrun: 1
description: >-
  Ways to be green without being judged. Warnings are errors in the run of this file; a description that starts with
  WeakCheck is of what only warns.
defaults:
  matrix:
    variant: [right, wrong]
  setup: |
    RIGHT = {{ variant == "right" }}

    @triton.jit
    def scale_kernel(x, out, factor):
        i = tl.arange(0, 16)
        tl.store(out + i, tl.load(x + i) * factor)

    def scale(x, factor, out=None):
        out = torch.empty(x.shape, dtype=x.dtype, device=x.device) if out is None else out
        scale_kernel[(1,)](x.contiguous(), out, factor)
        return out

    class Twice(torch.autograd.Function):
        """Its backward pass works in the memory of its result."""

        @staticmethod
        def forward(ctx, x, slope):
            ctx.slope, out = slope, scale(x, 2.0)
            ctx.memory = out.data
            return out

        @staticmethod
        def backward(ctx, dy):
            return scale(dy, ctx.slope, ctx.memory), None
  tensors:
    x: {shape: [16]}
tests:
  - name: nan_in_a_result_without_a_reference
    description: "^result\\['rest'\\]: has NaN in 16 of its 16 elements"
    call: "{'main': scale(x, 2.0), 'rest': scale(x, 1.0 if RIGHT else nan)}"
    expect: {"result['main']": 2 * x}

  - name: nan_in_an_inout_tensor
    description: "^state: has NaN in 15 of its 16 elements"
    setup: |
      def step(x, state):
          state[1:] = scale(x, 1.0 if RIGHT else math.nan)[1:]
          return scale(x, 2.0)
    tensors: {state: {shape: [16], role: inout, values: -inf}}
    call: step(x, state)
    expect: {result: 2 * x}

  - name: nan_in_a_gradient
    description: "^x.grad: has NaN or infinity"
    tensors: {x: {grad: true}}
    call: Twice.apply(x, 2.0 if RIGHT else nan)
    assert: [result == 2 * x, x.grad.shape == x.shape]

  - name: nan_that_no_assert_speaks_of
    description: "^result: has NaN"
    call: scale(x, nan)
    assert: "{{ 'result.isnan()' if variant == 'right' else 'result != x' }}"

  - name: output_cut_from_the_graph
    description: "^result\\[1\\]: is cut from the graph"
    tensors: {x: {grad: true}}
    call: (Twice.apply(x, 2.0), x * 3 if RIGHT else scale(x, 3.0), scale(x, 4.0))
    expect: {result: "(2 * x, 3 * x, 4 * x.detach())"}

  - name: arg_changed
    description: "^w: 16 of 16 elements were changed, though it is an input"
    args: {w: x.flip(0) + 1}
    call: scale(w, 2.0, None if RIGHT else w).clone()
    expect: {result: 2 * w}

  - name: arg_in_a_tuple_changed
    description: "^WeakCheck: .*: the arg pair\\[1\\] was changed, and nothing judges it"
    args: {pair: [x, "torch.ones(16, device=device)"]}
    call: scale(pair[0], 2.0, None if RIGHT else pair[1]).clone()
    expect: {result: 2 * x}

  - name: arg_overrun
    description: "^work: 1 element (is|was) written out of bounds, past its end"
    args: {work: "torch.zeros(16 if RIGHT else 15, device=device)"}
    call: scale(x, 2.0, work)[:15]
    expect: {result: "2 * x[:15]"}

  - name: input_changed_before_raising
    description: "^x: 16 of 16 elements were changed, though it is an input"
    setup: |
      def refuse(x):
          scale(x, 2.0, None if RIGHT else x)
          raise ValueError("too late")
    call: refuse(x)
    raises: {type: ValueError}

  - name: assert_on_strides
    description: "^assert: `result.stride\\(\\) == \\(4, 1\\)` is false"
    call: scale(x, 1.0).view(4, 4) if RIGHT else scale(x, 1.0).view(4, 4).t()
    assert: result.stride() == (4, 1)

  - name: assert_on_aliasing
    description: "^assert: `result.data_ptr\\(\\) != x.data_ptr\\(\\)` is false"
    tensors: {x: {role: inout}}
    call: scale(x, 1.0, None if RIGHT else x)
    assert: [result.data_ptr() != x.data_ptr(), "np.allclose(result.numpy(), before.x.numpy())"]

  - name: assert_over_no_elements
    description: "^assert: .* is over no elements, so it proves nothing"
    matrix:
      form: {elements: kept > 0, reduced: (kept > 0).all(), builtin: all(v > 0 for v in kept), equal: "torch.equal(kept, kept.abs())"}
      variant: [right, wrong]
    call: scale(x.abs(), 1.0 if RIGHT else -1.0)
    assert: (lambda kept:{{ form }})(result[result >= 0])

  - name: assert_of_an_iterator
    description: "^assert: `map\\(.*` is false for 16 of 16 elements"
    call: scale(x.abs(), 1.0 if RIGHT else -1.0)
    assert: "map(lambda v: v > 0, result)"

  - name: assert_of_pairs
    description: "^assert: .* is an iterator of tuples, not of conditions"
    call: scale(x, 1.0)
    assert: "{{ '(a == b for a, b in zip(result, x))' if variant == 'right' else 'zip(result, x)' }}"

  - name: none_with_none
    description: "^WeakCheck: .*: result and its reference are both None"
    setup: |
      def in_place(x, factor):
          scale(x, factor, x)

      def reference(x):
          x *= 2
    tensors: {x: {role: inout}}
    call: in_place(x, 2.0)
    expect: {result: "{{ 'None' if variant == 'right' else 'reference(x)' }}"}
    assert: x == 2 * before.x

  - name: empty_with_a_scalar
    description: "^result: is empty, but its reference is a scalar"
    call: scale(x, 0.0)[0 if RIGHT else 16:]
    expect: {result: 0}

  - name: reference_is_the_call
    description: "^the reference of result launches the same kernels on the same inputs"
    setup: "golden = lambda x: scale(scale(x, 4.0), 0.5) if RIGHT else scale(x, 2.0)"
    call: scale(x, 2.0)
    expect: {result: golden(x.clone())}

  - name: tolerance_for_nothing
    description: "^the tolerance for result\\[1\\] applies to nothing"
    call: (scale(x, 2.0), x + 0)[:2 if RIGHT else 1]
    expect: {result: "(2 * x, x)[:2 if RIGHT else 1]"}
    tolerance: {output: "result[1]", exact: true}

  - name: default_bound_swamped
    description: "^WeakCheck: .*: rounding an input moves result so far that the default bound admits gross errors"
    tensors: {x: {values: "uniform(1, 2) * (1 if RIGHT else 2e4)"}}
    call: scale(x, 3.1).sin()
    expect: {result: (3.1 * x).sin()}

  - name: upcast_changes_a_limit
    description: "^upcasting changes what the reference of result means"
    matrix: {dtype: [float16, int8], variant: [right, wrong]}
    setup: "info = lambda x: torch.finfo(x.dtype) if x.is_floating_point() else torch.iinfo(x.dtype)"
    tensors: {x: {values: 4 * arange()}}
    call: scale(x, 1) // (4 if RIGHT else 2)
    expect: {result: "x // (4 if RIGHT or info(x).bits < 64 else 2)"}

  - name: upcast_blamed_for_a_failure
    description: "upcasting changes what the reference means$"
    tensors: {x: {values: "normal(0, 1e-4)"}}
    call: scale(x, 1.0) * (x.square().mean() + 2.0**-23).rsqrt()
    expect: {result: "torch.nn.functional.rms_norm(x, [16], eps=2.0**-23 if RIGHT else None)"}

  - name: upcast_of_uint64
    description: "^upcasting changes what the reference of out means"
    kernel: |
      @triton.jit
      def larger(x, out):
          i = tl.arange(0, 16)
          tl.store(out + i, tl.maximum(tl.load(x + i).to(tl.int64), 5))
    tensors:
      x: {dtype: uint64, values: "integers(0, 2**63 if RIGHT else 2**64)"}
      out: {shape: [16], dtype: uint64}
    expect: {out: "torch.maximum(x, torch.full_like(x, 5))"}

  - name: upcast_only_spares_rounding
    description: "^result: .* wrong"
    matrix:
      dtype: [float16]
      reference: {torch: x + 1000 - 1000, numpy: x.cpu().numpy() + 1000 - 1000, overflow: x * 6e4 * 6e4 / 6e4 / 6e4}
      variant: [right, wrong]
    call: scale(x, 1.0 if RIGHT else 1.5)
    expect: {result: "{{ reference }}"}

  - name: exception_swallowed
    description: "^the expected exception was caught, and a caller gets ZeroDivisionError"
    setup: |
      def refuse():
          try:
              raise ValueError("odd size")
          except ValueError:
              return 1 / (1 if RIGHT else 0)
          finally:
              if RIGHT:
                  raise ValueError("odd size")
    call: refuse()
    raises: {type: ValueError, match: odd}

  - name: fraction_for_an_integer
    description: "^result: 16 of 16 elements are wrong"
    tensors: {x: {dtype: int32, values: 2 * arange()}, result: {dtype: int32}}
    call: scale(x, 1) // 2
    expect: {result: x / 2 + (0 if RIGHT else 0.4)}

  - name: cast_that_cuts_off
    description: "^error in the spec: result\\[1\\] is int32, but its reference has fractions"
    tensors: {x: {values: "normal(0, 30)"}, result: {dtype: int32}}
    call: (scale(x, 1.0).int(), scale(x, 2.0).int())
    expect: {result: "(x, (2 * x).trunc() if RIGHT else 2 * x)"}

  - name: quantiser_off_by_steps
    description: "^result: 1 of 16 elements is wrong, at \\[3\\]"
    tensors: {x: {dtype: int32, values: 10 + arange()}}
    call: scale(x, 1) + (torch.arange(16, device=device) == 3).int() * (1 if RIGHT else 2)
    expect: {result: x}
    tolerance: {max_mismatched_ratio: 0.1, max_mismatched_error: 1}

  - name: nan_in_a_returned_number
    description: "^result\\[1\\]: has NaN"
    call: (scale(x, 2.0), float(scale(x, 1.0 if RIGHT else nan).sum()))
    expect: {"result[0]": 2 * x}

  - name: upcast_moves_what_replaces_infinity
    description: "^upcasting changes what the reference of result means"
    tensors: {x: {dtype: float16, values: "torch.where(arange() == 3, inf, normal())"}}
    call: scale(x, 1.0).clamp(max=6e4 if RIGHT else inf)
    expect: {result: "x.nan_to_num(posinf=6e4 if RIGHT else None)"}

  - name: nan_beside_the_part_that_an_assert_speaks_of
    description: "^result\\[1\\]: has NaN"
    call: (scale(x, 2.0), scale(x, 1.0 if RIGHT else nan))
    assert: result[0].isfinite()

  - name: reference_is_the_output
    description: "^the reference of out is what out became"
    tensors: {out: {shape: [16]}}
    call: scale(x, 2.0, out)
    expect: {out: "{{ '2 * x' if variant == 'right' else 'after.out.clone()' }}"}

  - name: upcast_changes_a_shape
    description: "^result: has shape .*; upcasting changes what the reference means"
    upcast: true
    call: scale(x, 1.0).view(torch.int32)
    expect: {result: (x.float() if RIGHT else x).view(torch.int32)}
