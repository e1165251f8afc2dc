"""A check is one file and one line, and its needs decide which subjects get it. Here a copy of specrun gets two."""

import json
import os
import shutil

import pytest
from projects import REPOSITORY

TOY = """
from specrun.model.notes import Advice, NotChecked
from specrun.model.outcome import Finding, Kind


def check(subject, run):
    yield NotChecked("toy-gap", "a toy cannot see everything")
    for name, tensor in run.produced.items():
        if (tensor == 13).any():
            yield Finding(Kind.VALUES, "13 is unlucky", name, code="unlucky", hints=(Advice("initialise"),))
        if (tensor == 666).any():
            raise KeyError("a bug in the toy")
"""
WITH_A_REFERENCE = """
from specrun.model.notes import NotChecked


def check(subject, run):
    yield NotChecked("has-a-reference", "it has a reference")
"""
LINES = """
    Check("toy", Level.BASIC, Stage.ONCE, Need.OUTPUTS),
    Check("second-toy", Level.BASIC, Stage.ONCE, Need.REFERENCE),
"""
KERNEL = """
import torch, triton, triton.language as tl

@triton.jit
def add(x, out, value):
    tl.store(out, tl.load(x) + value)
"""
SPEC = """
specrun: 1
tests:
  - name: spec
    kernel: kernels.py:add
    matrix: {value: [11, 12, 665]}
    tensors: {x: {shape: [1], values: 1}, out: {shape: [1]}}
    expect: {out: x + value}
"""
TESTS = """
import pytest, specrun, torch
from kernels import add

def added(x, value):
    add[(1,)](x, out := torch.empty(1), value)
    return out

@pytest.mark.parametrize("value", [11, 12, 665])
def test_function(value):
    specrun.check(added, lambda x, value: x + value, torch.ones(1), value, level="basic")

@pytest.mark.parametrize("value", [11, 12, 665])
def test_launch(value):
    added(torch.ones(1), value)
"""
ADVICE = {
    "spec": "mask the load, or start the tensor from `values` in the spec or from torch.zeros in a call",
    "test_function": "mask the load, or start the tensor from torch.zeros",
    "test_launch": "write it first, mask the load, or allocate it with torch.zeros",
}


@pytest.fixture(scope="module")
def result(shared_project):
    project, copy = shared_project, shared_project.folder / "copy"
    for folder in ("specrun", "schema", "templates"):
        shutil.copytree(REPOSITORY / folder, copy / folder)
    (copy / "specrun/checks/toy.py").write_text(TOY)
    (copy / "specrun/checks/second_toy.py").write_text(WITH_A_REFERENCE)
    listed = copy / "specrun/model/checks.py"
    listed.write_text(listed.read_text().replace("CHECKS = (", f"CHECKS = ({LINES}", 1))
    for name, text in {"kernels.py": KERNEL, "toy.spec.yaml": SPEC, "test_toy.py": TESTS}.items():
        project.write(name, text)
    path = os.pathsep.join(filter(None, [str(copy), os.environ.get("PYTHONPATH")]))
    words = ("toy.spec.yaml", "test_toy.py", "--spec-audit", "--spec-json=report.json")
    return project.pytest(*words, env={"PYTHONPATH": path, "TRITON_INTERPRET": "1"})


@pytest.mark.parametrize("subject", ADVICE)
def test_it_reaches_each_subject_with_advice_in_that_subjects_terms(result, subject):
    assert result[f"{subject}[11]"].status == "passed", result.output
    failure = result[f"{subject}[12]"]
    assert failure.status == "failed" and "13 is unlucky" in failure.text
    assert f"hint:    {ADVICE[subject]}\n" in failure.text + "\n"


@pytest.mark.parametrize("subject", ADVICE)
def test_a_bug_in_a_check_is_an_error(result, subject):
    failure = result[f"{subject}[665]"]
    assert failure.status == "failed"
    assert "could not be judged: KeyError('a bug in the toy')" in failure.text


def test_the_summary_has_its_gap_for_each_subject(result):
    for where in ("1 case", "1 test", "add"):
        assert f"specrun: not checked in {where}: a toy cannot see everything" in result.output


def test_the_report_has_its_name_and_its_codes(result, shared_project):
    report = json.loads((shared_project.folder / "report.json").read_text())
    cases = {case["id"].partition("::")[2]: case for case in report["cases"]}
    for subject in ("spec", "test_launch"):
        [finding] = cases[f"{subject}[12]"]["findings"]
        assert (finding["check"], finding["code"]) == ("toy", "unlucky")
        assert finding["advice"] == [{"code": "initialise", "text": ADVICE[subject]}]
        assert (cases[f"{subject}[665]"]["verdict"], cases[f"{subject}[665]"]["findings"][0]["code"]) == (
            "error",
            "own-failure",
        )

    def notes(name):
        return {(note["kind"], note["check"], note["code"]) for note in cases[name]["notes"] if "toy" in note["check"]}

    assert notes("spec[11]") == {("not-checked", "toy", "toy-gap"), ("not-checked", "second-toy", "has-a-reference")}
    assert notes("test_launch[11]") == {("not-checked", "toy", "toy-gap")}
