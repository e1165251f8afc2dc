"""Which cases `bench` gives, and what is said of a mistake in its keys."""

import pytest

from specrun.cli import main
from specrun.pool import hardware
from specrun.spec import load_spec

HEAD = "specrun: 1\ndefaults:\n  tensors: {x: {shape: [4]}}\n  call: x\n  expect: {result: x + 0}\n"


def names(project, text, **how):
    spec = load_spec(project.write("a.spec.yaml", HEAD + text), **how)
    return [problem.message for problem in spec.problems] or [case.name for case in spec.cases]


@pytest.mark.parametrize(
    ("keys", "timed"),
    [
        ("matrix: {M: [1, 2], N: [3]}", ["a[1-3]", "a[2-3]"]),
        ("matrix: {M: [1, 2], N: [3]}, bench: true", ["a[1-3]", "a[2-3]"]),
        ("matrix: {M: [1, 2], N: [3]}, bench: false", []),
        ("matrix: {M: [1, 2], N: [3]}, bench: {M: 64}", ["a[64-3]"]),
        ("matrix: {M: [1], N: [3]}, bench: {'M, N': [[8, 9], [16, 17]]}", ["a[8-9]", "a[16-17]"]),
        ("matrix: {'M, N': [[1, 2], [1, 3]]}, bench: {N: [64]}", ["a[1-64]"]),
        ("matrix: [{M: [1]}, {M: [2]}], bench: [{M: [8]}, {M: [9]}]", ["a[8]", "a[9]"]),
        ("matrix: {M: [1]}, bench: {M: [8, 9]}, exclude: M == 9", ["a[8]"]),
        ("dtypes: [floats], shapes: [[3]], bench: {dtype: float16, shape: [[8, 8]]}", ["a[float16-8x8]"]),
        ("vary: {M: [1, 9]}, args: {m: M}, bench: {M: [4096]}", ["a[4096]"]),
    ],
)
def test_the_cases_that_are_timed(project, keys, timed):
    keys += ", args: {s: shape}" if "shapes" in keys else ""
    assert names(project, f"tests: {{name: a, {keys}}}", for_bench=True) == timed


def test_pytest_never_sees_them(project):
    assert names(project, "tests: {name: a, matrix: {M: [1]}, bench: {M: [64]}}") == ["a[1]"]


def test_defaults_serve_the_entries_that_have_the_axis(project):
    text = "  bench: {M: [64]}\ntests: [{name: a, matrix: {M: [1]}}, {name: b, matrix: {N: [1]}}]"
    assert names(project, text, for_bench=True) == ["a[64]", "b[1]"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            "matrix: {rows: [1]}, bench: {row: [9]}",
            "'row' in bench is no axis, so it replaces nothing; did you mean 'rows'?",
        ),
        ("dtypes: [int8], bench: {dtypes: [int16]}", "inside 'bench' it is called 'dtype'"),
        ("matrix: {M: [1]}, bench: {M: []}", "the axis 'M' has no values"),
        ("matrix: {M: [1]}, bench: {M: [0]}, args: {m: '{{ 1 // M }}'}", "(with M=0)"),
        ("bench: 4096", "a mapping of axis names to values, or false"),
        ("baseline: torhc.sin(x)", "unknown name 'torhc'; did you mean 'torch'?"),
        ("bytes: 2 * y.nbytes", "unknown name 'y'"),
        ("flops: {backwards: 2}", "did you mean 'backward'?"),
        ("resources: {when: sm == 90}", "a resources rule needs 'registers', 'spills' or 'shared'"),
        ("resources: {spill: 0}", "did you mean 'spills'?"),
        ("resources: {shared: 48K}", "'shared' must be a whole number"),
    ],
)
def test_validation_finds_mistakes(project, keys, message):
    [problem] = names(project, f"tests: {{name: a, {keys}}}")
    assert message in problem


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["a.spec.yaml::a[1]"], 2, "a.spec.yaml has no case 'a[1]' to time; "),
        (["-k", "nothing"], 1, "specrun: no case is selected"),
        (["b.spec.yaml"], 1, "b.spec.yaml:1:1: no such file or folder; did you mean 'a.spec.yaml'?"),
        (["--spec-json", "a.spec.yaml"], 2, "a.spec.yaml exists and is not a report"),
    ],
)
def test_the_command_refuses_before_it_runs_anything(project, monkeypatch, capsys, words, status, message):
    names(project, "tests: {name: a, matrix: {M: [1]}, bench: {M: [64]}}")
    monkeypatch.chdir(project.folder)
    monkeypatch.setattr(hardware, "may_have_gpu", lambda: True)
    assert main(["bench", *words]) == status
    assert capsys.readouterr().err.startswith(message)
