"""A compile-only target compiles every kernel, judges `ir` and `raises`, and claims nothing more."""

import pytest
from projects import Project

SPEC = """
specrun: 1
defaults:
  setup: |
    @triton.autotune([triton.Config({"N": 4}), triton.Config({"N": 8})], key=[])
    @triton.jit
    def tuned(out, N: tl.constexpr):
        tl.store(out + tl.arange(0, N), 1)

    class Both(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.clone())
        backward = staticmethod(lambda ctx, dy: (mark[(1,)](dy, 3), dy)[1])
  kernel: |
    @triton.jit
    def mark(out, N: tl.constexpr = 4):
        tl.store(out + tl.arange(0, N), 1)
  tensors:
    out: {shape: [8]}
  expect: {out: 2}
tests:
  - name: wrong_values
    xfail: {reason: only a run can show it}
  - name: does_not_compile
    args: {N: 3}
  - name: expected_compile_error
    args: {N: 3}
    raises: {type: CompilationError, match: power of 2}
  - name: expected_device_fault
    raises: {type: RuntimeError, match: device-side assert}
  - name: each_vendors_assembly
    ir:
      - {stage: ptx, contains: st.global}
      - {stage: amdgcn, contains: (buffer|global)_store}
      - {when: sm == 90 or arch == "gfx942", stage: ttir, lacks: tt.load}
  - name: wrong_assembly
    ir: [{stage: ptx, lacks: st.global}, {stage: amdgcn, lacks: _store}]
  - name: ir_of_one_config
    call: tuned[(1,)](out)
    ir: {stage: ttir, contains: tensor<4x}
  - name: wrong_ir_before_an_expected_exception
    call: (mark[(1,)](out), 1 / 0)
    raises: {type: ZeroDivisionError}
    ir: {stage: ttir, lacks: tt.store}
  - name: backward_does_not_compile
    tensors:
      x: {shape: [8], grad: true}
      out: null
    call: Both.apply(x)
    expect: {out: null, result: x}
  - name: call_needs_results
    call: (mark[(1,)](out), int(out[0]))
"""


@pytest.fixture(scope="module", params=["cuda:90", "hip:gfx942"])
def run(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("compile"))
    project.write("specs/compile.yaml", SPEC)
    result = project.pytest("specs", target=request.param)
    assert f"specrun: on compile-only {request.param} (no kernel is run)" in result.output
    return result


def test_what_compiles_is_counted_apart(run):
    assert run.named("passed") == ["wrong_values", "expected_compile_error", "each_vendors_assembly"], run.output
    assert "compiled: 3" in run.output
    assert "passed:" not in run.output


def test_failures_name_their_cause(run):
    assert run["does_not_compile"].headline == "CompilationError: arange's range must be a power of 2"
    assert "at:      specs/compile.yaml:15" in run["does_not_compile"].text
    assert run["backward_does_not_compile"].headline == run["does_not_compile"].headline
    assert "which it should lack" in run["wrong_assembly"].headline
    assert "which it should lack" in run["wrong_ir_before_an_expected_exception"].headline
    assert "does not contain 'tensor<4x'; under autotune config 2 of tuned" in run["ir_of_one_config"].headline


def test_what_needs_a_run_is_skipped_with_the_reason(run):
    assert run["expected_device_fault"].text == "only a GPU can show whether RuntimeError is raised"
    assert run["call_needs_results"].text.startswith("the call needs a GPU or its results (ValueError")


def test_a_stage_that_the_target_lacks_is_named_as_not_checked(run):
    assert "not checked in 1 case: ir: there is no stage " in run.output
