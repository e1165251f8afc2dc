"""A score counts only what the mutant did: not what another left behind, and not what the machine did."""

import json

import pytest

from specrun.model.outcome import Outcome, Verdict
from specrun.tools.score import lab
from specrun.tools.score.model import Tried

LIBRARY = """
    import importlib, os, signal, torch, triton, triton.language as tl

    @triton.jit
    def copy(x, out, lock, N):
        i = tl.arange(0, 8)
        tl.store(out + i, tl.load(x + i, mask=i < N) + tl.load(lock), mask=i < N)
        tl.store(lock, 0)

    LOCK = torch.zeros(1, dtype=torch.int32)

    def copied(x):
        if os.path.exists("kill") and is_mutant():
            os.kill(os.getpid(), signal.SIGKILL)
        copy[(1,)](x, out := torch.empty_like(x), LOCK if os.path.exists("shared") else LOCK.clone(), len(x))
        return out

    def is_mutant():
        # An `import` statement would have each score read all of specrun, as code that the case depends on.
        swaps = importlib.import_module("specrun.backends.triton.swap.swapping")._swaps
        return any("lock, 1" in swap.mutated for swap in swaps)
"""
SPEC = """
    specrun: 1
    tests:
      - name: copy
        setup: |
          from library import copied
          N = int(open("size.txt").read())
        tensors: {x: {shape: [N]}}
        call: copied(x)
        expect: {result: x}
"""


def score(project, *words):
    options = ("--spec-target=interpreter", "--spec-level=basic", "--spec-jobs=1", "--no-advice", "--json=score.json")
    done = project.command("-m", "specrun", "score", *options, *words)
    assert (project.folder / "score.json").exists(), done.stderr
    data = json.loads((project.folder / "score.json").read_text())
    return done, data, {each["after"]: each["status"] for each in data["kernels"][0]["mutants"]}


@pytest.fixture(scope="module")
def library(shared_project):
    shared_project.write("library.py", LIBRARY)
    shared_project.write("copy.spec.yaml", SPEC)
    shared_project.write("size.txt", "8")
    return shared_project


@pytest.fixture(scope="module")
def clean(library):
    return score(library)[2]


def test_no_mutant_dies_of_what_another_left_behind(library, clean):
    flag = library.write("shared", "")
    shared = score(library, "--fresh")[2]
    flag.unlink()
    dirtying = "tl.store(lock, 1)"  # which only a lock that is kept can show
    assert list(clean.values()).count("survived") > 5
    assert shared | {dirtying: ""} == clean | {dirtying: ""}


def test_a_process_that_is_killed_from_outside_kills_no_mutant(library, clean):
    flag = library.write("kill", "")
    done, data, statuses = score(library, "--fresh", "--fail-under=1")
    flag.unlink()
    assert statuses == clean | {"tl.store(lock, 1)": "not judged"}
    assert (done.returncode, data["left_over"]) == (1, 1) and "killed by SIGKILL" in done.stdout
    _, data, statuses = score(library)
    assert statuses == clean and 0 < data["runs"] < data["reused"]


def test_a_changed_data_file_is_scored_anew(library, clean):
    library.write("size.txt", "8\n")  # the same size, so only the file itself can tell
    data = score(library, "--budget=0.3")[1]
    assert data["reused"] == 0 < data["runs"]


def test_a_score_that_runs_out_of_time_says_how_much_is_left(library):
    done, data, statuses = score(library, "--budget=0.000001", "--fresh")
    assert set(statuses.values()) == {"not judged"} and data["left_over"] == 16
    assert done.stdout.endswith("16 of 16 mutants still to be judged\n")


def test_a_compiler_that_cannot_write_refuses_no_mutant(monkeypatch):
    refused, passed = Tried(Verdict.FAILED, compiles=False), Outcome(Verdict.PASSED)
    assert lab._trial(refused, passed).result is lab.Result.REFUSED
    monkeypatch.setattr(lab, "LEAST_FREE_BYTES", 2**70)
    assert lab._trial(refused, passed).result is lab.Result.ACCIDENT


def test_a_branch_that_does_not_compile_is_named(project):
    spec = """
        specrun: 1
        tests:
          - name: halve
            kernel: |
              @triton.jit
              def halve(out, HALF: tl.constexpr):
                  value = 2.0
                  if HALF:
                      value = tl.halve(value)
                  tl.store(out, value)
                  if HALF:
                      tl.store(out, value * 0.5)
            matrix: {HALF: false}
            tensors: {out: {shape: []}}
            expect: {out: 1 if HALF else 2}
    """
    project.write("halve.spec.yaml", spec)
    done = project.command("-m", "specrun", "score", "--spec-target=interpreter", "--spec-level=basic", "--spec-jobs=1")
    assert "note: the kernel itself fails halve[True]" in done.stdout and "halve" in done.stdout.partition("bug:")[2]
    assert "looking for advice" in done.stderr
