"""A run that checked nothing does not exit with 0, and one that was meant for a GPU does not pass without it."""

import pytest
from projects import HAS_GPU, Project

from specrun.pool import hardware

SPEC = """
specrun: 1
defaults:
  kernel: |
    @triton.jit
    def one(out):
        tl.store(out, 1.0)
  tensors: {out: {shape: []}}
  expect: {out: 1}
tests:
  - {name: runs}
  - {name: unwanted, skip: {reason: not today}}
  - {name: beyond, setup: "import pytest; pytest.importorskip('no_such_library')"}
"""
TESTS = """
import pytest

def test_plain():
    pass

def test_gluon():
    import specrun, torch
    from triton.experimental import gluon

    @gluon.jit
    def nothing(x):
        pass

    def function(x):
        nothing[(1,)](x)
        return x

    specrun.check(function, torch.clone, torch.ones(4))

@pytest.mark.skip
def test_put_off():
    pass
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("endings"))
    project.write("specs/a.yaml", SPEC)
    project.write("test_own.py", TESTS)
    return project


@pytest.mark.parametrize(
    ("words", "why"),
    [
        (["specs"], None),
        (["-k", "unwanted"], "every case was skipped"),
        (["-k", "unwanted or plain"], None),
        (["-k", "beyond or plain"], "the target could run no case"),
        (["-k", "beyond", "-n1"], "the target could run no case"),
        (["test_own.py", "-k", "gluon"], "every case was skipped"),
        (["test_own.py", "-k", "put_off"], None),
        (["test_own.py", "-k", "plain", "--spec-audit"], "the audit saw no launch"),
        (["test_own.py", "-k", "plain", "--spec-audit", "-n1"], "the audit saw no launch"),
        (["test_own.py", "--spec-audit", "--collect-only"], None),
    ],
)
def test_the_status_says_whether_anything_was_checked(project, words, why):
    result = project.pytest(*words)
    assert result.status == (5 if why else 0), result.output
    assert (f"specrun: nothing was checked, so the exit status is 5: {why}" in result.output) == bool(why)


@pytest.mark.skipif(HAS_GPU, reason="needs a machine without a GPU")
@pytest.mark.parametrize(
    ("words", "status"), [(["specs"], 4), (["specs", "--spec-in-process"], 4), (["test_own.py", "-k", "gluon"], 1)]
)
def test_a_gpu_that_is_asked_for_and_missing_stops_the_run(project, words, status):
    result = project.pytest(*words, target=None, env={"CUDA_VISIBLE_DEVICES": "3"})
    assert result.status == status and not result.named("passed"), result.output
    assert "CUDA_VISIBLE_DEVICES=3 asks for a GPU, but torch cannot use one (" in result.output


@pytest.mark.parametrize(
    ("files", "visible", "built_for", "expected"),
    [
        (["nvidiactl", "nvidia0"], None, "", "this machine has an NVIDIA GPU"),
        (["nvidiactl", "nvidia0"], "", "cuda", ""),
        (["nvidiactl", "nvidia0"], "-1", "cuda", ""),
        (["nvidiactl"], None, "cuda", ""),
        (["kfd"], None, "hip", "this machine has an AMD GPU"),
        (["kfd"], None, "cuda", ""),
        ([], "GPU-8f6a", "cuda", "CUDA_VISIBLE_DEVICES=GPU-8f6a asks for a GPU"),
    ],
)
def test_when_a_gpu_is_expected(files, visible, built_for, expected, tmp_path, monkeypatch):
    for name in files:
        (tmp_path / name).touch()
    for prefix in ("CUDA", "HIP", "ROCR"):
        monkeypatch.delenv(f"{prefix}_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert hardware.why_a_gpu_is_expected(built_for, tmp_path) == expected
