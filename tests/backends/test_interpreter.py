"""What the interpreter, or the compiler behind it, cannot judge never hides a failure and never counts as checked."""

import pytest
from projects import triton_version

SPEC = """
specrun: 1
defaults:
  setup: |
    import os
    from triton.language.extra import libdevice

    @triton.jit
    def mark(out):
        tl.store(out, 1.0)

    def needs_results(how):
        out = torch.zeros(1)
        mark[(1,)](out)
        if out[0] != 1:
            os.abort() if how == "crashes" else 1 / 0
        mark[(1,)](out)
        return out
tests:
  - name: cold_failure_and_a_limit_in_one_config
    kernel: |
      @triton.autotune([triton.Config({"ODD": False}), triton.Config({"ODD": True})], key=[])
      @triton.jit
      def count(out, ODD: tl.constexpr):
          value = tl.load(out)
          if ODD:
              if value == 0:
                  value = libdevice.j0(value)
          tl.store(out, value + 1)
    tensors:
      out: {shape: [1], values: 0}
    expect: {out: 1}
  - name: only_ir
    matrix: {how: [raises, crashes]}
    call: needs_results(how)
    ir: {stage: ttir, lacks: tt.store}
  - name: values_and_ir
    call: needs_results("raises")
    expect: {result: torch.ones(1)}
    ir: {stage: ttir, lacks: tt.store}
  - name: wrong_ir_before_an_expected_exception
    call: (mark[(1,)](torch.zeros(1)), 1 / 0)
    raises: {type: ZeroDivisionError}
    ir: {stage: ttir, lacks: tt.store}
  - name: values_choose_the_kernel
    matrix:
      through: [arg, heuristic]
      variant: {right: 0, wrong: 7}
    kernel: |
      {% if through == "heuristic" %}
      @triton.heuristics({"N": lambda args: int(args["x"][0])})
      {% endif %}
      @triton.jit
      def choose(x, N: tl.constexpr):
          if N == {{ variant }}:
              value = 0
              for _ in range(2):
                  value = 0.5  # the interpreter lets a loop change a type
    tensors:
      x: {shape: [1], values: 7}
    args: {N: "{{ 'int(x[0])' if through == 'arg' else 1 }}"}
    assert: x[0] == 7
  - name: bad_condition
    call: torch.ones(1)
    expect: {result: torch.zeros(1)}
    ir: {when: "triton_version == (3, 6, 0) or 1 / 0", stage: ttir, lacks: tt.store}
"""


@pytest.fixture(scope="module")
def run(shared_project):
    shared_project.write("specs/limits.yaml", SPEC)
    return shared_project.pytest("specs")


def test_a_limit_in_one_config_does_not_hide_the_cold_runs_failure(run):
    case = run["cold_failure_and_a_limit_in_one_config"]
    assert (case.status, case.headline[:4]) == ("failed", "out:"), case.text


@pytest.mark.parametrize("how", ["raises", "crashes"])
def test_a_case_with_nothing_but_unjudged_ir_is_skipped(run, how):
    assert run[f"only_ir[{how}]"].text.startswith("only a GPU can judge its `ir`: ")


def test_unjudged_ir_beside_other_checks_is_named(run):
    assert run["values_and_ir"].status == "passed"
    assert "not checked in 1 case: `ir`, and that the kernels compile: without a run, the call raised" in run.output


def test_ir_is_judged_where_the_call_raises_as_expected(run):
    assert "which it should lack" in run["wrong_ir_before_an_expected_exception"].headline


def test_a_condition_that_fails_only_on_the_target_is_the_specs_error(run):
    holds = triton_version() == (3, 6, 0)  # the version on which validation tries conditions
    assert run["bad_condition"].headline.startswith("result: " if holds else "error in the spec: when: ")


@pytest.mark.parametrize("through", ["arg", "heuristic"])
def test_the_compiler_judges_the_kernel_that_the_real_values_choose(run, through):
    assert run[f"values_choose_the_kernel[{through}-right]"].status == "passed"
    assert "Loop-carried variable" in run[f"values_choose_the_kernel[{through}-wrong]"].text
