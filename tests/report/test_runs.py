"""What real runs write, and what they make of known failures."""

import json
import signal
from pathlib import Path

import jsonschema
import pytest

from specrun.known.folding import fold, known_text
from specrun.report.files import read_report
from specrun.util.resources import data_folder

SCHEMA = json.loads((data_folder("schema") / "report.schema.json").read_text())
SPEC = """
    specrun: 1
    defaults:
      kernel: |
        @triton.jit
        def shift(x, out, by):
            i = tl.arange(0, 8)
            tl.store(out + i, tl.load(x + i) + tl.where(i > 5, by, 0))
      tensors:
        x: {shape: [8]}
        out: {shape: [8]}
      expect: {out: x}
      tolerance: {exact: true}
    tests:
      - name: shift
        dtypes: [float16, float32]
        matrix: {by: [0.0, 1.0, .inf]}
      - name: mended
        args: {by: 0}
        xfail: {reason: an old fault}
      - name: marked
        args: {by: 0}
        marks: [skip]
      - name: weak
        args: {by: 0}
        assert: out[x > 100] > 0
"""


def strict(path):
    def refuse(word):
        raise AssertionError(f"{word} is not JSON")

    report = json.loads(Path(path).read_text(), parse_constant=refuse)
    jsonschema.validate(report, SCHEMA)
    return report


def by_name(report):
    return {case["id"].partition("::")[2]: case for case in report["cases"]}


def run(project, *words, **how):
    return project.pytest("--spec-jobs=1", "-Werror::specrun.WeakCheck", *words, **how)


@pytest.fixture(scope="module")
def first(shared_project):
    shared_project.write("specs/shift.yaml", SPEC)
    shared_project.write("specs/broken.yaml", "specrun: 1\ntests:\n  - nme: x\n")
    shared_project.write("test_other.py", "def test_other():\n    pass\n")
    run(shared_project, "--spec-json=out/first.json", "--spec-html=out/first.html")
    return strict(shared_project.folder / "out/first.json")


def test_a_report_holds_each_case_with_its_verdict(first):
    assert first["complete"]
    assert {name: case["verdict"] for name, case in by_name(first).items()} == {
        **{f"shift[{dtype}-0.0]": "passed" for dtype in ("float16", "float32")},
        **{f"shift[{dtype}-{by}]": "failed" for dtype in ("float16", "float32") for by in ("1.0", "inf")},
        **{"mended": "failed", "marked": "skipped", "weak": "failed"},
    }
    assert by_name(first)["weak"]["findings"][0]["message"].startswith("WeakCheck: weak: assert: `out[x > 100] > 0`")


def test_a_failure_has_its_axes_findings_error_and_kernel(first, shared_project):
    case = by_name(first)["shift[float32-1.0]"]
    assert (case["id"], case["line"]) == ("specs/shift.yaml::shift[float32-1.0]", 14)
    assert case["axes"] == {"dtype": "float32", "by": 1.0}
    assert by_name(first)["shift[float32-inf]"]["axes"]["by"] == {"float": "inf"}
    assert case["measurements"] == [{"output": "out", "max_error": pytest.approx(1), "bound_used": "inf"}]
    assert case["findings"][0]["error_map"] == {"shape": [8], "percent_wrong": [[0] * 6 + [100] * 2]}
    assert "def shift(" in case["kernel"] and case["seconds"] > 0
    target = first["targets"][case["target"]]
    assert target["mode"] == "interpreter" and target["triton"].startswith("3.") and target["torch"]
    assert first["runs"][0]["versions"]["pytest"] == pytest.__version__
    assert "shift[float32-1.0]" in (shared_project.folder / "out/first.html").read_text()


def test_a_broken_spec_shows(first):
    message = "specs/broken.yaml:3:5: unknown key 'nme' in an entry; did you mean 'name'?"
    assert first["problems"] == [{"file": "specs/broken.yaml", "message": message}]


def test_known_failures_from_a_report_hold_under_xdist(first, shared_project):
    """The file lies under specs/, and a worker dies on the way."""
    text = known_text(fold(read_report(shared_project.folder / "out/first.json")))
    shared_project.write("specs/known.yaml", text)
    shared_project.write(
        "deadly.py",
        """
        import os

        def pytest_runtest_call(item):
            if item.name == "weak":
                os._exit(1)
        """,
    )
    run(shared_project, "-n2", "-pdeadly", "--spec-known=specs/known.yaml", "--spec-json=out/second.json")
    second = strict(shared_project.folder / "out/second.json")
    assert second["complete"] and second["problems"] == first["problems"]
    changed = {name: "xfailed" for name in by_name(first) if name.endswith(("1.0]", "inf]"))}
    expected = {name: case["verdict"] for name, case in by_name(first).items()}
    expected |= changed | {"mended": "passed", "weak": "crashed"}
    assert {name: case["verdict"] for name, case in by_name(second).items()} == expected
    assert [case["id"] for case in second["cases"]] == [case["id"] for case in first["cases"]]
    # Written again from a run that used it, the file loses nothing.
    again = fold(read_report(shared_project.folder / "out/second.json"))
    assert known_text(again) == text


@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_what_had_finished_survives(name, project):
    project.write("specs/shift.yaml", SPEC)
    project.write(
        "conftest.py",
        f"""
        import os, signal

        def pytest_runtest_call(item):
            if item.name == "shift[float32-0.0]":
                os.kill(os.getpid(), signal.{name})
        """,
    )
    result = run(project, "--spec-json=report.json")
    assert result.status == {"SIGINT": 2, "SIGKILL": -signal.SIGKILL}[name]
    report = strict(project.folder / "report.json")
    assert not report["complete"]
    assert [case["verdict"] for case in report["cases"]] == ["passed", "failed", "failed"]


def test_a_run_that_stops_early_is_not_complete(project):
    project.write("test_two.py", "def test_a():\n    assert False\n\ndef test_b():\n    pass\n")
    project.pytest("-x", "--spec-json=report.json", target=None)
    assert not strict(project.folder / "report.json")["complete"]


def test_a_forgotten_file_name_costs_no_spec(project):
    path = project.write("specs/shift.yaml", SPEC)
    result = project.pytest("--spec-json", "specs/shift.yaml")
    assert result.status == 4 and "specs/shift.yaml exists and is not a report" in result.output
    assert path.read_text().startswith("specrun: 1")


def test_a_broken_file_of_known_failures_stops_the_run(project):
    project.write("known.yaml", "specrun_known: 1\nxfail:\n  - entry: shift\n")
    result = project.pytest("--spec-known=known.yaml")
    assert result.status == 4 and "known.yaml:3:5: xfail lacks the key 'reason'" in result.output
