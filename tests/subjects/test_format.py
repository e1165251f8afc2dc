"""What a spec's keys mean at run time. One run in the interpreter serves all of these tests."""

import re

import pytest

SPEC = """
specrun: 1
defaults:
  setup: |
    @triton.jit
    def copy(x, out, N: tl.constexpr):
        tl.store(out + tl.arange(0, N), tl.load(x + tl.arange(0, N)))
  kernel: |
    @triton.jit
    def launch(x, out, N: tl.constexpr = 8):
        copy(x, out, N)
  tensors:
    x: {shape: [8]}
    out: {shape: [8]}
  expect: {out: x}
tests:
  - name: parameter_takes_arg_then_tensor_then_axis
    matrix: {a: [1], b: [2], num_warps: [2]}
    kernel: |
      @triton.jit
      def kernel(out, a, b, c=4):
          tl.store(out + tl.arange(0, 8), a * 100 + b * 10 + c)
    args: {a: a + 6}
    expect: {out: 724}
  - name: dtype_axis_reaches_the_kernel
    matrix: {through: [float16]}
    kernel: |
      @triton.jit
      def kernel(x, out, through: tl.constexpr):
          tl.store(out + tl.arange(0, 8), tl.load(x + tl.arange(0, 8)).to(through))
    expect: {out: x.to(through)}
  - name: own_names_hide_predefined_ones
    tensors:
      target: {shape: [8], values: 3}
      x: {values: target}
    args: {x: target}
    expect: {out: target}
    assert: bool((x == 3).all()) and out.dtype != bool
  - name: each_reference_has_its_own_copy
    tensors:
      other: {shape: [8], values: x}
    expect: {other: x.add_(1) - 1, out: x}
  - name: upcast
    dtypes: [float16, int8]
    expect:
      out: x if x.dtype in (float64, int64) else x + 1
    waive: {check: upcast, reason: this reference is meant to see the wide dtypes}
  - name: no_upcast
    dtypes: [float16]
    upcast: false
    expect:
      out: x if x.dtype == float16 else x + 1
  - name: arg_that_is_a_view
    tensors:
      x: {shape: [16]}
    args: {x: "x[8:]"}
    expect:
      out: x[8:]
  - name: form_of_an_output_may_be_read
    expect:
      out: (torch.zeros_like(out) + x).reshape(out.shape).to(out.dtype)
  - name: values_of_an_output_may_not
    setup: "def same(tensor): return tensor"
    tensors: {out: {role: out}}
    expect: {out: same(out) * 1}
  - name: output_as_its_own_reference
    setup: "def same(tensor): return tensor"
    tensors: {out: {role: out}}
    expect: {out: same(out)}
  - name: reference_raises
    setup: |
      def reference(x):
          return x[99]
    expect: {out: reference(x)}
  - name: values_of_another_shape
    tensors:
      x: {values: [1, 2, 3]}
  - name: values_that_are_a_function
    tensors:
      x: {values: normal}
  - name: assertion_that_is_a_number
    assert: (out - 7.5).abs().max()
  - name: assertion_that_is_a_function
    assert: (out == x).all
  - name: env_is_for_one_case
    matrix: {value: [set, null]}
    env: {PLANTED: "{{ value or '' }}"}
    setup: import os; seen = os.environ["PLANTED"]
    assert: seen == (value or "")
  - name: env_is_gone
    setup: import os
    assert: "'PLANTED' not in os.environ"
  - name: setup_changes_torch
    setup: torch.set_default_dtype(torch.float64); torch.set_grad_enabled(False)
  - name: torch_is_as_it_was
    assert: torch.get_default_dtype() == float32 and torch.is_grad_enabled()
  - name: prints_and_warns
    setup: import warnings; warnings.warn("mind the gap", FutureWarning)
    kernel: |
      @triton.jit
      def kernel(x, out):
          tl.device_print("one greeting", tl.program_id(0))
          copy(x, out, 8)
  - name: skipped
    skip: [{when: target == "cuda", reason: not this one}, {when: triton_version >= (3, 6), reason: this one}]
  - name: skipped_by_its_setup
    setup: import pytest; pytest.importorskip("absent_library", reason="it is absent")
  - name: state_between_runs
    setup: calls = []
    call: (calls.append(1), launch[(1,)](out, x.clone()), launch[(1,)](x * len(calls), out))
  - name: xfail_that_fails
    expect: {out: x + 1}
    xfail: {reason: known}
  - name: xfail_that_passes
    xfail: {reason: known}
  - name: lenient_xfail_that_passes
    xfail: {reason: known, strict: false}
  - name: xfail_hides_no_error
    expect:
      out: x[99]
    xfail: {reason: known}
  - name: one_element_near_zero_by_chance
    matrix: {offset: [0, 1e-4], draw: [0, 1, 2, 3, 4, 5]}
    kernel: |
      @triton.jit
      def share(x, out, offset, draw):
          tl.store(out, (1 + tl.erf(tl.load(x))) / 2 + offset)
    tensors:
      x: {shape: [], values: "normal(0, 5)"}
      out: {shape: []}
    expect:
      out: torch.erfc(-x) / 2
  - name: weak_tolerance
    upcast: false
    tolerance: {atol: 100}
  - name: weak_reference
    tensors:
      x: {values: nan}
  - name: weak_axis
    matrix: {unread: [1, 2]}
  - name: weak_call
    call: out.copy_(x)
  - name: limit
    matrix:
      code:
        float8_sum: tl.load(b + i) + tl.load(b + i)
        libdevice: libdevice.j0(tl.load(x + i))
        assembly: tl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", [tl.load(x + i)], tl.float32, True, 1)
    setup: from triton.language.extra import libdevice
    kernel: |
      @triton.jit
      def kernel(x, b, out):
          i = tl.arange(0, 64)
          tl.store(out + i, {{ code }})
    tensors:
      x: {shape: [64]}
      b: {shape: [64], dtype: float8_e5m2}
      out: {shape: [64]}
  - name: limit_hides_no_compile_error
    kernel: |
      @triton.jit
      def kernel(x, out):
          twice = tl.load(x) + tl.load(x)
          tl.store(out + tl.arange(0, 3), twice)
    dtypes: [float8_e5m2]
  - name: limit_hides_no_later_compile_error
    dtypes: [float8_e5m2]
    kernel: |
      @triton.jit
      def double(x, out):
          tl.store(out, tl.load(x) + tl.load(x))
    call: (double[(1,)](x, out), copy[(1,)](x, out, 3))
  - name: failed_device_assert
    options: {debug: true}
    kernel: |
      @triton.jit
      def kernel(x, out):
          tl.device_assert(tl.load(x) > 100, "too small")
          copy(x, out, 8)
  - name: bfloat16_can_be_read
    tensors:
      x: {dtype: bfloat16}
  - name: scalars_have_the_compilers_types
    kernel: |
      @triton.jit
      def kernel(out, plain, double: tl.float64, wide: tl.int64):
          tl.static_assert(plain.dtype == tl.float32 and double.dtype == tl.float64)
          tl.store(out + tl.arange(0, 8), wide * wide * (double - plain) * 2**-10)
    args: {plain: 1.0, double: 1 + 2**-30, wide: 2**20}
    expect: {out: 1}
  - name: pointer_from_an_integer
    setup: table = torch.arange(8.0)
    kernel: |
      @triton.jit
      def kernel(address, out):
          copy(address.to(tl.int64).to(tl.pointer_type(tl.float32)), out, 8)
    args: {address: table.data_ptr()}
    expect: {out: table}
  - name: resizing
    matrix: {guarded: [true]}
    call: (launch[(1,)](x, out), torch.empty(2 * guarded).resize_(64))
  - name: resizing_unguarded
    guard_allocations: false
    call: (launch[(1,)](x, out), torch.empty(2).resize_(64).zero_())
"""


@pytest.fixture(scope="module")
def run(shared_project):
    shared_project.write("specs/format.yaml", SPEC)
    return shared_project.pytest("specs", "--spec-runners=1", "-W", "error::specrun.WeakCheck")


@pytest.mark.parametrize(
    "name",
    [
        "parameter_takes_arg_then_tensor_then_axis[1-2-2]",
        "dtype_axis_reaches_the_kernel[float16]",
        "own_names_hide_predefined_ones",
        "each_reference_has_its_own_copy",
        "upcast[float16]",
        "upcast[int8]",
        "no_upcast[float16]",
        "arg_that_is_a_view",
        "form_of_an_output_may_be_read",
        "env_is_for_one_case[set]",
        "env_is_for_one_case[None]",
        "env_is_gone",
        "torch_is_as_it_was",
        "lenient_xfail_that_passes",
        "bfloat16_can_be_read",
        "scalars_have_the_compilers_types",
        "pointer_from_an_integer",
        "resizing_unguarded",
    ],
)
def test_passes(run, name):
    assert run[name].status == "passed", run[name].text


@pytest.mark.parametrize(
    ("name", "headline"),
    [
        ("values_of_an_output_may_not", "error in the spec: expect.out: ValueError: 'out' is an output and has no"),
        ("output_as_its_own_reference", "error in the spec: expect.out: ValueError: 'out' is an output and has no"),
        ("reference_raises", "error in the spec: expect.out: IndexError: index 99 is out of bounds"),
        ("values_of_another_shape", "error in the spec: tensors.x.values: ValueError: the values have shape [3], but"),
        ("values_that_are_a_function", "error in the spec: tensors.x.values: TypeError: it is a function; call it"),
        ("assertion_that_is_a_number", "error in the spec: assert: TypeError: it gives a number"),
        ("assertion_that_is_a_function", "error in the spec: assert: TypeError: <built-in method all"),
        ("xfail_that_passes", "passed, but is expected to fail: known"),
        ("xfail_hides_no_error", "error in the spec: expect.out: IndexError"),
        ("weak_tolerance", "WeakCheck: weak_tolerance: the tolerance would accept zeros for out"),
        ("weak_reference", "WeakCheck: weak_reference: the reference of out has no finite value"),
        ("weak_axis[1]", "WeakCheck: weak_axis: the axis unread is never read"),
        ("weak_call", "WeakCheck: weak_call: the call launched no kernel"),
        ("limit_hides_no_later_compile_error[float8_e5m2]", "CompilationError: arange's range must be a power of 2"),
        ("limit_hides_no_compile_error[float8_e5m2]", "CompilationError: arange's range must be a power of 2"),
    ],
)
def test_fails_with(run, name, headline):
    assert run[name].status == "failed"
    assert run[name].headline.startswith(headline)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("skipped", "this one"),
        ("skipped_by_its_setup", "it is absent"),
        ("limit[float8_sum]", "the interpreter cannot compute in float8_e5m2"),
        ("limit[libdevice]", "the interpreter cannot run the external function __nv_j0f"),
        ("limit[assembly]", "the interpreter cannot run inline assembly"),
        ("failed_device_assert", "the interpreter ignores device_assert, and on a GPU this one would fire: too small"),
    ],
)
def test_is_skipped_because(run, name, reason):
    assert (run[name].status, run[name].text) == ("skipped", reason)


def test_one_element_is_judged_by_the_size_that_it_has_over_many_draws(run):
    def results(offset):
        return {run[f"one_element_near_zero_by_chance[{offset}-{draw}]"].headline for draw in range(6)}

    assert results(0) == {"", "WeakCheck: one_element_near_zero_by_chance: the tolerance would accept zeros for out"}
    assert results(0.0001) == {"out: its one element is wrong"}


def test_xfail_gives_its_reason(run):
    assert (run["xfail_that_fails"].status, run["xfail_that_fails"].text) == ("xfailed", "known")


def test_an_error_in_setup_points_at_its_line_in_the_spec(run):
    line = SPEC.lstrip().splitlines().index("          return x[99]") + 1
    assert f"specs/format.yaml:{line} in reference: return x[99]" in run["reference_raises"].text


def test_prints_and_warnings_reach_the_report_once(run):
    assert run["prints_and_warns"].printed.count("one greeting") == 1
    assert re.search(r"specs/format.yaml:\d+: FutureWarning: mind the gap", run.output)


def test_state_that_spoils_a_later_run_is_suspected(run):
    assert "state that is kept between calls" in run["state_between_runs"].text


def test_resizing_names_the_opt_out(run):
    assert "guard_allocations: false" in run["resizing[True]"].text
    assert "not checked in 1 case: poison and guard zones for what the call allocates" in run.output
