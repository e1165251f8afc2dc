"""`waive`, levels, and what an xfail may hide."""

import json
import re

import pytest
from projects import REPOSITORY

from specrun.cli import main
from specrun.model.checks import CHECKS

SPEC = """
    specrun: 1
    defaults:
      kernel: |
        @triton.jit
        def copy(x, out, written, read, clobber):
            i = tl.arange(0, 8)
            values = tl.load(x + i, mask=i < read)
            tl.store(out + i, values + {{ off | default(0) }}, mask=i < written)
            tl.store(x + i, 0, mask=i < clobber)
      tensors: {x: {shape: [6]}, out: {shape: [6]}}
      args: {written: 6, read: 6, clobber: 0}
      expect: {out: x}
      waive: {check: inputs, reason: it is consumed}
    tests:
      - name: inherited
        args: {clobber: 1}
      - name: taken_back
        args: {clobber: 1}
        waive: null
      - name: conditional
        matrix: {n: [4, 5]}
        args: {written: n}
        waive: {check: unwritten, when: n == 4, reason: "only {{ n }} count"}
      - name: several
        args: {read: 8, clobber: 1}
        waive: {check: [bounds, inputs], reason: padded by its caller}
      - name: others_still_hold
        matrix: {off: [1]}
        args: {written: 4}
        waive: {check: unwritten, reason: only a part counts}
      - name: all_unwritten
        args: {written: 0}
        waive: {check: unwritten, reason: only a part counts}
      - name: expected
        matrix: {off: [1], said: [are wrong, never written]}
        xfail: {match: "{{ said }}", reason: it adds one}
      - name: marked
        matrix: {reference: [x + 1, x.no_such_thing]}
        marks: [xfail]
        expect: {out: "{{ reference }}"}
"""


@pytest.fixture(scope="module")
def run(shared_project):
    shared_project.write("pytest.ini", "[pytest]\nspecrun_level = thorough\n")
    shared_project.write("specs/copy.yaml", SPEC)
    return shared_project.pytest("specs", "--spec-level=basic", "--spec-json=basic.json", "-Werror::specrun.WeakCheck")


@pytest.fixture(scope="module")
def records(shared_project, run):
    report = json.loads((shared_project.folder / "basic.json").read_text())
    return {case["id"].partition("::")[2]: case for case in report["cases"]}


def test_a_waiver_switches_off_its_check_and_no_other(run):
    assert run.named("passed") == ["inherited", "conditional[4]", "several"], run.output
    assert "though it is an input" in run["taken_back"].headline
    assert "1 of 6 elements was never written" in run["conditional[5]"].headline
    assert "4 of 6 elements are wrong" in run["others_still_hold[1]"].headline
    assert "no element of out was written, so none was compared" in run["all_unwritten"].headline


def test_waivers_are_counted_and_recorded(run, records):
    assert "specrun: waived in 3 cases: unwritten\n" in run.output
    assert "specrun: waived in 1 case: bounds\n" in run.output
    assert records["conditional[4]"]["waived"] == {"unwritten": "only 4 count"}
    assert records["conditional[5]"]["waived"] == {}
    assert records["conditional[5]"]["findings"][0]["check"] == "unwritten"


def test_an_xfail_covers_only_the_failure_that_it_matches(run):
    assert run["expected[1-are_wrong]"].status == "xfailed"
    assert run["expected[1-never_written]"].status == "failed"
    assert "an xfail expects another failure, which matches 'never written'" in run["expected[1-never_written]"].text


def test_pytests_mark_covers_a_wrong_kernel_but_no_faulty_spec(run, records):
    wrong, faulty = (name for name in run.cases if name.startswith("marked"))
    assert (run[wrong].status, records[wrong]["verdict"]) == ("xfailed", "xfailed")
    assert (run[faulty].status, records[faulty]["verdict"]) == ("failed", "error")


def test_the_option_wins_over_the_setting_and_diff_names_both_levels(run, shared_project, capsys):
    assert "--spec-level=basic" in run["taken_back"].text
    marked = shared_project.pytest("specs", "-k", "marked and no_such", "--spec-json=configured.json")
    assert marked.status == 1, "a faulty spec under an xfail mark must fail the run"
    main(["diff", *(str(shared_project.folder / name) for name in ("basic.json", "configured.json"))])
    assert "the runs made different checks: A at the level basic, B at thorough\n" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--spec-level=thorogh"], "--spec-level: unknown level 'thorogh'; did you mean 'thorough'?"),
        (["-o", "specrun_level=high"], "specrun_level: unknown level 'high'; choose from basic, standard, thorough"),
    ],
)
def test_an_unknown_level_is_refused(project, words, said):
    result = project.pytest(*words)
    assert (result.status, said in result.output) == (4, True), result.output


def test_the_docs_list_every_check_with_its_level():
    documented = re.findall(
        r"^\| `([a-z0-9-]+)` \| (basic|standard|thorough) \|", (REPOSITORY / "docs/checks.md").read_text(), re.M
    )
    assert set(documented) == {(check.name, check.level) for check in CHECKS}


def test_the_docs_example_of_a_check_is_the_real_one():
    page = (REPOSITORY / "docs/architecture.md").read_text()
    code, line = re.findall(r"^```\w*\n(.*?)^```", page.partition("### Adding a check")[2], re.M | re.S)[:2]
    assert code == (REPOSITORY / "specrun/checks/extremes.py").read_text()
    assert line in (REPOSITORY / "specrun/model/checks.py").read_text()


def test_without_exact_bounds_every_tensor_that_is_overread_is_named(project):
    """As on a GPU. The NaN around either tensor would alone make the result NaN."""
    project.write(
        "specs/a.yaml",
        """
        specrun: 1
        tests:
          - name: dot
            kernel: |
              @triton.jit
              def dot(a, b, c, out):
                  i = tl.arange(0, 8)
                  tl.store(out, tl.sum(tl.load(a + i) * tl.load(b + i)) + tl.load(c))
            tensors: {a: {shape: [6]}, b: {shape: [6]}, c: {shape: []}, out: {shape: []}}
            expect: {out: a @ b + c}
            waive: {check: bounds, reason: to see what the guard zones tell}
        """,
    )
    assert project.pytest("specs")["dot"].headline.startswith("a and b: is read out of bounds")
