"""Reading, merging and comparing reports."""

import json
from pathlib import Path

import jsonschema
import pytest

from specrun.report.files import ReportError, read_report, report_text
from specrun.report.records import ProblemRecord
from specrun.util.resources import data_folder

# What the first release wrote. Never change it: every later release must open it.
SAMPLE = Path(__file__).with_name("version_1.json")
SCHEMA = json.loads((data_folder("schema") / "report.schema.json").read_text())


def test_a_version_1_report_still_opens(specrun):
    jsonschema.validate(json.loads(SAMPLE.read_text()), SCHEMA)
    failure = next(case for case in read_report(SAMPLE).cases if case.name == "shift[float32-1.0]")
    assert (failure.verdict, failure.findings[0].samples[0].index) == ("failed", [6])
    assert specrun("diff", SAMPLE, SAMPLE).out.endswith("no differences\n")
    assert "by in (1.0, inf)" in specrun("known", SAMPLE).out
    assert specrun("merge", SAMPLE, "-o", "out.html") == (2, "", "-o writes JSON; for a page, use --html\n")
    assert specrun("merge", SAMPLE, "-o", "out.json", "--html", "out.html").status == 0
    assert read_report(Path("out.json")) == read_report(SAMPLE)


def test_the_schema_names_every_key_that_is_written():
    def check(data, schema):
        schema = SCHEMA["$defs"][schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
        if isinstance(data, dict) and "properties" in schema:
            assert data.keys() == schema["properties"].keys()
            return 1 + sum(check(value, schema["properties"][key]) for key, value in data.items())
        return sum(check(item, schema["items"]) for item in data) if isinstance(data, list) else 0

    assert check(json.loads(report_text(read_report(SAMPLE))), SCHEMA) > 20


def test_keys_of_a_later_release_are_passed_over(project, made):
    text = made.text(made.case("a")).replace('"line"', '"later":1,"line"')
    assert read_report(project.write("r.json", text)) == made.report(made.case("a"))


def test_a_torn_last_line_costs_only_its_case(project, made):
    cases = [made.case("a"), made.case("b"), made.case("c", "failed")]
    text = made.text(*cases, complete=False)
    end = text.rindex("}\n]") + 1
    for length in range(text.rindex("\n{") - 1, len(text)):
        assert read_report(project.write("r.json", text[:length])).cases == cases[: 3 if length >= end else 2]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"specrun_report":1', '"specrun_report":2', ": this is a version 2 report, and this specrun reads 1; upgrade"),
        ('"specrun_report"', '"other"', ": this is not a report"),
        ('"passed"', '"fine"', ": cases[0].verdict must be one of passed, compiled,"),
        ('"line":3', '"line":"3"', ': cases[0].line must be a whole number, not "3"'),
        ('"entry":"a",', "", ": cases[0] lacks the key 'entry'"),
        ('"target":0', '"target":4', ": cases[0].target is 4, and there is no such target"),
        ('"seconds":1.0', '"seconds":NaN', ": this is not JSON: it holds NaN"),
        ("\n]}\n", "", ":7:"),
    ],
)
def test_a_bad_report_is_refused_with_the_cause(old, new, message, project, made):
    path = project.write("r.json", made.text(made.case("a")).replace(old, new))
    with pytest.raises(ReportError) as caught:
        read_report(path)
    assert str(caught.value).startswith(f"{path}{message}")


def test_shards_merge_and_keep_their_devices(specrun, project, made):
    broken = [ProblemRecord("specs/b.yaml", "wrong")]
    project.write("1.json", made.text(made.case("a"), shard=[1, 2], problems=broken))
    project.write("2.json", made.text(made.case("b", "failed"), shard=[2, 2], device="H200", problems=broken))
    assert specrun("merge", "1.json", "2.json", "-o", "all.json") == (0, "", "")
    merged = read_report(Path("all.json"))
    assert merged.complete and merged.problems == broken
    assert [(case.name, merged.targets[case.target].device) for case in merged.cases] == [("a", "H100"), ("b", "H200")]
    alone = specrun("merge", "1.json")
    assert not json.loads(alone.out)["complete"] and alone.err == "the report is incomplete: missing: shard 2/2\n"
    twice = specrun("merge", "all.json", "2.json")
    assert twice.status == 2 and twice.err.startswith("all.json and 2.json both hold specs/a.yaml::b")


@pytest.mark.parametrize(
    ("before", "after", "heading", "status"),
    [
        (["passed"], ["failed"], "broke", 1),
        (["compiled"], ["error"], "broke", 1),
        (["skipped"], ["crashed"], "broke", 1),
        (["passed"], ["xfailed"], "broke", 1),
        (["passed"], ["skipped"], "no longer checked", 1),
        (["passed"], ["compiled"], "no longer checked", 1),
        (["passed"], None, "gone", 1),
        (None, ["timeout"], "new and failing", 1),
        (None, ["passed"], "new", 0),
        (["failed"], ["passed"], "mended", 0),
        (["xfailed"], ["failed", None, "unexpected-pass"], "mended", 0),
        (["failed", None, "unexpected-pass"], ["failed"], "broke", 1),
        (["failed"], ["skipped"], "changed otherwise", 0),
        (["failed"], ["compiled"], "changed otherwise", 0),
        (["failed"], ["failed"], None, 0),
        (["passed", (1e-7, 0.1)], ["passed", (3e-7, 0.3)], "lost accuracy", 1),
        (["passed", (0, 0)], ["passed", (1e-7, 0.1)], "lost accuracy", 1),
        (["passed", (1e-7, 0.1)], ["passed", (1.1e-7, 0.9)], "lost accuracy", 1),
        (["passed", (1e-7, 0.1)], ["passed", (1e-7, 0.9)], None, 0),
        (["passed", (1e-7, 0.1)], ["passed", (1.9e-7, 0.19)], None, 0),
    ],
)
def test_diff_names_each_change(before, after, heading, status, specrun, project, made):
    for file, state in (("a.json", before), ("b.json", after)):
        project.write(file, made.text(*([made.case("sum", *state)] if state else [])))
    result = specrun("diff", "a.json", "b.json")
    assert result.status == status
    assert (f"\n{heading} (1):\n  specs/a.yaml::sum  " if heading else "\nno differences\n") in result.out


def test_diff_can_allow_a_change_but_not_an_unfinished_run_or_a_broken_spec(specrun, project, made):
    project.write("a.json", made.text(made.case("sum", error=(1e-7, 0.1)), made.case("old")))
    later = made.case("sum", error=(3e-7, 0.3))
    project.write("b.json", made.text(later))
    assert specrun("diff", "a.json", "b.json").out.endswith("B is worse: 1 lost accuracy, 1 gone\n")
    assert specrun("diff", "a.json", "b.json", "--allow", "gone", "--factor", "4").status == 0
    project.write("b.json", made.text(later, seed=1))
    assert specrun("diff", "a.json", "b.json", "--allow", "gone").status == 0
    project.write("b.json", made.text(complete=False, problems=[ProblemRecord("specs/a.yaml", "bad \x1b[2J")]))
    result = specrun("diff", "a.json", "b.json", "--allow", "gone")
    assert result.out.endswith("bad \\x1b[2J\n\nB is worse: 1 spec files that broke, its run did not finish\n")
    assert specrun("diff", "a.json", "none.json") == (
        2,
        "",
        "none.json: cannot read the file: No such file or directory\n",
    )
