"""An `ir` rule for a stage that the target lacks gets the same verdict in the interpreter and on a GPU."""

import pytest
from projects import RUNNING_TARGETS, Project

SPEC = """
specrun: 1
defaults:
  kernel: |
    @triton.jit
    def mark(out):
        tl.store(out, 1.0)
  tensors:
    out: {shape: [], role: scratch}
  ir:
    - {when: target == "hip", stage: ptx, contains: st.global}
    - {when: target != "hip", stage: amdgcn, contains: store}
    - {when: target != "hip", stage: amdgcn, lacks: load}
tests:
  - name: alone
  - name: beside_a_raises_that_does_not_apply
    raises: {when: sm == 1, type: ZeroDivisionError}
  - name: beside_values
    assert: out == 1
  - name: beside_an_exception
    call: (mark[(1,)](out), 1 / 0)
    raises: {type: ZeroDivisionError}
"""


@pytest.fixture(scope="module", params=RUNNING_TARGETS)
def run(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("stage"))
    project.write("specs/stage.yaml", SPEC)
    return project.pytest("specs", target=request.param)


def test_a_case_with_no_other_check_is_skipped(run):
    assert run.named("skipped") == ["alone", "beside_a_raises_that_does_not_apply"], run.output
    assert run["alone"].text.startswith("ir: there is no stage ")


def test_beside_another_check_it_is_named_as_not_checked(run):
    assert run.named("passed") == ["beside_values", "beside_an_exception"], run.output
    assert "not checked in 2 cases: ir: there is no stage " in run.output
