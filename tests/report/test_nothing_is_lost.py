"""Commands keep what people wrote, change nothing when they refuse, and say when they had nothing to go by."""

import shutil
from pathlib import Path

import pytest
from projects import REPOSITORY

from specrun.known.file import load_known
from specrun.report.records import FindingRecord

RELEASED = (REPOSITORY / "tests/released/520b8b1/known.yaml").read_text()
RULE = "  - entry: sum\n    file: specs/a.yaml\n    when: {}\n    reason: {}\n"
ON_CUDA, WRONG = 'target == "cuda"', "'out: wrong'"
UNSIGNED = "specrun_known: 1\nxfail:\n" + RULE.format(ON_CUDA, WRONG)


def entries(file):
    known = load_known(Path(file))
    assert not known.problems
    return [rule.entry.text for rule in known.rules]


@pytest.fixture
def reports(project, made):
    odd = made.case("odd", "failed", findings=[FindingRecord("values", "words of a later check")])
    project.write("first.json", made.text(made.case("sum", "failed")))
    project.write("mixed.json", made.text(odd, made.case("slow", "timeout")))
    project.write("later.json", made.text(made.case("sum"), made.case("mean", "failed")))


def test_known_replaces_what_it_wrote(specrun, reports):
    for report, expected in (("first", ["sum"]), ("mixed", ["slow", "odd"]), ("later", ["mean"])):
        assert specrun("known", f"{report}.json", "-o", "known.yaml").status == 0
        assert entries("known.yaml") == expected


@pytest.mark.parametrize(
    "text",
    [
        RELEASED,
        RELEASED.replace("\n", "\r\n"),
        "specrun_known: 1\n",
        "specrun_known: 1\nskip:\n" + RULE.format(ON_CUDA, "timed out after 300 s"),
        UNSIGNED.replace(WRONG, "'x.grad: never written (and 2 with other findings)'"),
        UNSIGNED.replace(WRONG, "'CompilationError: it''s no power of 2'"),
        UNSIGNED.replace(WRONG, "'passed, but is expected to fail: old'") + "    strict: false\n",
    ],
)
def test_known_replaces_what_a_release_wrote(text, specrun, reports):
    Path("known.yaml").write_bytes(text.encode())
    assert specrun("known", "later.json", "-o", "known.yaml").status == 0
    assert entries("known.yaml") == ["mean"]


@pytest.mark.parametrize("is_signed", [False, True])
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("xfail:\n", "# ask Ops first\nxfail:\n", "2: this comment"),
        (WRONG, f"{WRONG}  # since March", "3: what was written here"),
        ("xfail:\n", "skip:\n" + RULE.format(ON_CUDA, "too slow") + "xfail:\n", "3: this skip rule"),
        ("xfail:\n", "skip: [{entry: sum, reason: slow}]\nxfail:\n", "2: what was written here"),
        (WRONG, "'upstream: fix under review'", "3: this rule's reason"),
        (WRONG, "'out: wrong, see the tracker'", "3: this rule's reason"),
        (WRONG, f"{WRONG}\n    match: wrong", "7: what was written here"),
        (WRONG, f"{WRONG}\n    strict: false", "3: this rule"),
        (ON_CUDA, f"{ON_CUDA} and triton_version < (3, 7)", "3: this rule"),
        ("xfail:\n", "xfail:\n" + RULE.format('target == "hip"', WRONG), "3: this rule"),
    ],
)
def test_known_refuses_to_lose_an_edit(old, new, message, is_signed, specrun, reports):
    specrun("known", "first.json", "-o", "known.yaml")
    edited = (Path("known.yaml").read_text() if is_signed else UNSIGNED).replace(old, new)
    Path("known.yaml").write_text(edited)
    result = specrun("known", "later.json", "-o", "known.yaml")
    assert result.status == 2 and result.err.startswith(f"known.yaml:{message} would be lost")
    assert Path("known.yaml").read_text() == edited


def test_the_checksum_shows_an_edit_that_looks_like_the_commands_own(specrun, reports):
    specrun("known", "first.json", "-o", "known.yaml")
    Path("known.yaml").write_text(Path("known.yaml").read_text().replace("cuda", "hip"))
    assert specrun("known", "first.json", "-o", "known.yaml").err.startswith("known.yaml:3: the file was edited")


def test_a_reason_that_the_report_carries_is_kept_and_stays_protected(specrun, project, made, reports):
    project.write("known.yaml", UNSIGNED.replace(WRONG, "a fault upstream"))
    covered = made.case("sum", "xfailed", known="strict", reason="a fault upstream")
    project.write("with.json", made.text(covered, made.case("mean", "failed")))
    assert specrun("known", "with.json", "-o", "known.yaml").status == 0
    assert entries("known.yaml") == ["sum", "mean"]
    assert specrun("known", "later.json", "-o", "known.yaml").status == 2
    assert "reason: a fault upstream" in Path("known.yaml").read_text()


@pytest.mark.parametrize("page", ["kernels.py", "later.json", "folder", "kernels.py/page.html"])
def test_merge_writes_neither_file_if_one_is_refused(page, specrun, project, reports):
    project.write("kernels.py", "import triton\n")
    Path("folder").mkdir()
    before = Path("later.json").read_text()
    assert specrun("merge", "first.json", "-o", "later.json", "--html", page).status == 2
    assert Path("later.json").read_text() == before


def test_a_script_that_reads_reports_is_not_taken_for_one(specrun, project, reports):
    project.write("read.py", 'print(data["specrun_report"])\n')
    assert specrun("merge", "first.json", "-o", "read.py").status == 2


@pytest.mark.parametrize(
    ("old", "old_is_complete", "new", "status", "last_line"),
    [
        ([], False, ["a"], 2, "nothing was compared: A is incomplete, and has no cases"),
        ([], True, ["a"], 0, "nothing was compared: A has no cases"),
        ([], True, [], 0, "nothing was compared: A has no cases"),
        (["a"], True, [], 0, "nothing was compared: B has no cases"),
        (["a"], True, ["b"], 0, "nothing was compared: A and B have no case in common"),
        (["a"], False, ["a", "b"], 0, "B is no worse in the cases that A has, but A is incomplete"),
    ],
)
def test_diff_says_what_it_could_not_compare(old, old_is_complete, new, status, last_line, specrun, project, made):
    project.write("a.json", made.text(*map(made.case, old), complete=old_is_complete))
    project.write("b.json", made.text(*map(made.case, new)))
    result = specrun("diff", "a.json", "b.json", "--allow", "gone")
    assert (result.status, result.out.splitlines()[-1]) == (status, last_line)


def test_diff_matches_reports_that_were_made_in_different_folders(specrun, project, made):
    project.write("root.json", made.text(made.case("sum", file="lib/specs/a.yaml")))
    project.write("below.json", made.text(made.case("sum", "failed", file="specs/a.yaml")))
    assert "broke (1):\n  lib/specs/a.yaml::sum" in specrun("diff", "root.json", "below.json").out
    assert specrun("diff", "below.json", "root.json").status == 0


def test_a_report_says_that_it_is_cut_short_wherever_the_cut_is(specrun, made):
    for complete in (True, False):
        text = made.text(made.case("a"), made.case("b", "failed"), complete=complete)
        for length in range(0, len(text) - 1, 7):
            Path("cut.json").write_text(text[:length])
            assert "cut short" in specrun("known", "cut.json").err, text[:length]
    shutil.copy(__file__, "cut.json")
    assert "this is not JSON" in specrun("known", "cut.json").err
