"""Runs that are refused, shared out, or started in another folder. Hardly any runs a case."""

import json

import pytest
from projects import Project

SPEC = "specrun: 1\ntests:\n  - {name: add, template: binary, ops: [+], dtypes: [int8, int16], marks: [MARK]}\n"
SKIPPED = SPEC.replace("MARK", "skip")
TESTS = "".join(f"def test_{number}():\n    pass\n" for number in range(3))
KEPT = '{"specrun_report":1,"complete":true,"runs":[],"targets":[],"problems":[],"cases":[]}'


def collected(project, *words):
    result = project.pytest("--collect-only", "-q", *words)
    assert result.status == 0, result.output
    return [line for line in result.output.splitlines() if "::" in line]


@pytest.mark.parametrize(
    "words",
    [["specs/typo.yaml"], ["specs/typo.yaml", "-n1"], ["specs", "--spec-where=dtpye == int8"], ["test_broken.py"]],
)
def test_a_refused_run_leaves_the_report_alone(words, project):
    project.write("specs/a.yaml", SKIPPED)
    project.write("test_broken.py", "import no_such_module\n")
    report = project.write("keep.json", KEPT)
    result = project.pytest(*words, "--spec-json=keep.json")
    assert result.status != 0 and report.read_text() == KEPT, result.output


def test_hand_written_tests_are_shared_out_and_move_no_case(project):
    project.write("specs/a.yaml", SKIPPED)
    project.write("test_plain.py", TESTS)
    first, second = (collected(project, f"--spec-shard={number}/2") for number in (1, 2))
    assert (len(first), len(second), len({*first, *second})) == (3, 2, 5)
    assert set(collected(project, "specs", "--spec-shard=2/2")) < set(second)


def test_an_empty_shard_writes_its_report(project):
    project.write("test_plain.py", TESTS)
    report = project.write("shard.json", KEPT)
    result = project.pytest("--spec-shard=4/4", "--spec-json=shard.json")
    assert result.status == 0 and "3 deselected" in result.output
    written = json.loads(report.read_text())
    assert written["complete"] and written["runs"][0]["shard"] == [4, 4]


def test_an_unknown_mark_is_refused_only_where_marks_are_strict(project):
    project.write("pytest.ini", "[pytest]\nmarkers = slow: takes long\n")
    project.write("specs/a.yaml", SPEC.replace("MARK", "slwo"))
    project.write("specs/openapi.yaml", "openapi: 3.0.0\npaths: {}\n")
    assert len(collected(project, "-Werror", "-m", "slwo")) == 2
    result = project.pytest("--collect-only", "--strict-markers")
    message = "specs/a.yaml:3:5: the mark 'slwo' is not in pytest's setting 'markers', and marks are strict"
    assert result.status != 0 and f"{message}; did you mean 'slow'?" in result.output


def test_without_a_configuration_a_run_from_inside_specs_has_the_ids_of_the_root(tmp_path):
    inside = Project(tmp_path / "specs")
    (inside.folder / "pytest.ini").unlink()
    inside.write("a.yaml", "specrun: 1\ntests: [{name: mine, template: mine}]\n")
    inside.write("broken.yaml", "specrun: 1\n")
    inside.write("../templates/mine.py.j2", "@triton.jit\ndef mine(out):\n    pass\n")
    inside.write("../templates/mine.yaml", "tensors: {out: {shape: []}}\nexpect: {out: 1}\n")
    inside.write("../known.yaml", "specrun_known: 1\nskip: [{entry: mine, file: specs/a.yaml, reason: known}]\n")
    result = inside.pytest("--spec-known=../known.yaml", "--spec-json=r.json")
    report = json.loads((inside.folder / "r.json").read_text())
    assert [(case["id"], case["reason"]) for case in report["cases"]] == [("specs/a.yaml::mine", "known")], (
        result.output
    )
    assert [problem["file"] for problem in report["problems"]] == ["specs/broken.yaml"]
