"""What the audit finds reaches pytest's marks, the reports and the files of known failures, under xdist too."""

import json

import pytest

TESTS = """
    import os
    os.environ["TRITON_INTERPRET"] = "1"  # too late, if the audit has imported Triton
    import kernels, pytest, torch

    def read(n):
        kernels.copy[(1,)](torch.zeros(64)[:8], torch.zeros(8), n, 8)

    kernels.copy_rows[(1,)](torch.zeros(64)[:8], torch.zeros(8), 8, 9)

    def test_first(): pass
    def test_no_launch(): pass
    def test_mended(): read(8)
    def test_other_failure(): read(9)
    def test_not_to_run(): read(9)

    @pytest.mark.parametrize("n", [8, 9, 10])
    def test_reads(n): read(n)

    def test_fails_by_itself():
        read(9)
        assert 1 == 2

    @pytest.mark.xfail(strict=True, reason="marked")
    def test_marked(): read(9)

    @pytest.fixture
    def late():
        yield
        read(11)

    def test_teardown(late): pass
    def test_known_kernel(): kernels.increment[(1,)](torch.zeros(64)[:8], 16)
    def test_helper(): kernels.block_maxima[(1,)](torch.zeros(8), torch.zeros(1), 8)  # `tl.max` is a kernel too
    def test_skipped_kernel(): kernels.accumulate[(1,)](torch.zeros(64)[:8], torch.zeros(1))
    """
KNOWN = """
    specrun_known: 1
    skip:
      - {entry: test_not_to_run, file: test_mine.py, reason: it hangs}
      - {entry: accumulate, file: kernels.py, reason: it waits for another stream}
    xfail:
      - {entry: "test_reads[9]", file: test_mine.py, reason: one too many, match: 1 element}
      - {entry: "test_reads[10]", when: target == "cuda", reason: elsewhere}
      - {entry: test_mended, reason: it strays}
      - {entry: test_other_failure, reason: a race, match: orders}
      - {entry: test_fails_by_itself, reason: it strays}
      - {entry: increment, file: kernels.py, reason: it reaches the base}
    """


@pytest.fixture(scope="module")
def result(audit, shared_project):
    shared_project.write("test_mine.py", TESTS)
    shared_project.write("known.yaml", KNOWN)
    files = ("--spec-known=known.yaml", "--spec-json=r.json", "--spec-html=r.html")
    return audit("test_mine.py", "-n1", *files, target=None)


@pytest.fixture(scope="module")
def records(result, shared_project):
    return {case["id"]: case for case in json.loads((shared_project.folder / "r.json").read_text())["cases"]}


@pytest.mark.parametrize(
    ("name", "status", "verdict", "text"),
    [
        ("test_first", "failed", "failed", "from:    test_mine.py:8"),
        ("test_no_launch", "passed", None, ""),
        ("test_reads[8]", "passed", "passed", ""),
        ("test_reads[9]", "xfailed", "xfailed", "one too many"),
        ("test_reads[10]", "failed", "failed", "source: 2 elements are read out of bounds"),
        ("test_mended", "failed", "failed", "passed, but is expected to fail: it strays"),
        ("test_other_failure", "failed", "failed", "an xfail expects another failure, which matches 'orders'"),
        ("test_not_to_run", "skipped", "skipped", "it hangs"),
        ("test_fails_by_itself", "failed", "failed", "assert 1 == 2"),
        ("test_marked", "xfailed", "xfailed", "marked"),
        ("test_teardown", "error", "failed", "source: 3 elements are read out of bounds"),
        ("test_known_kernel", "xfailed", "xfailed", "it reaches the base"),
        ("test_helper", "passed", "passed", ""),
        ("test_skipped_kernel", "passed", "passed", ""),
    ],
)
def test_verdicts(result, records, name, status, verdict, text):
    assert (result[name].status, records.get(f"test_mine.py::{name}", {}).get("verdict")) == (status, verdict)
    assert text in result[name].text


def test_a_record_has_the_finding_and_the_kernel(result, records, shared_project):
    record = records["test_mine.py::test_reads[10]"]
    [finding] = record["findings"]
    assert (record["entry"], finding["kind"], finding["check"]) == ("test_reads", "stray-read", "bounds")
    assert finding["at"].startswith("kernels.py:") and "def copy(" in record["kernel"]
    assert "2 elements are read out of bounds" in (shared_project.folder / "r.html").read_text()
    unchecked = ["accumulate: the whole launch: it waits for another stream"]
    assert records["test_mine.py::test_skipped_kernel"]["unchecked"] == unchecked
    assert "): 8 launches, 6 with a finding" in result.output


def test_known_writes_rules_that_cover_the_findings(result, audit, shared_project):
    assert shared_project.command("-m", "specrun", "known", "r.json", "-o", "new.yaml").returncode == 0
    assert shared_project.command("-m", "specrun", "validate", "new.yaml").returncode == 0
    again = audit("test_mine.py", "--spec-known=new.yaml", "-k", "reads or first")
    assert [case.status for case in again.cases.values()] == ["xfailed", "passed", "xfailed", "xfailed"], again.output


def test_a_rule_for_a_test_has_no_axes(audit, shared_project):
    rule = "{entry: test_reads, file: test_mine.py, when: n == 9, reason: r}"
    shared_project.write("bad.yaml", f"specrun_known: 1\nxfail: [{rule}]\n")
    refused = audit("--spec-known=bad.yaml")
    assert refused.status == pytest.ExitCode.USAGE_ERROR and "bad.yaml:2:" in refused.output


def test_without_the_option_nothing_is_patched_or_imported(project):
    project.cold = True
    project.write(
        "test_plain.py",
        """
        import sys
        def test_plain():
            assert not {"specrun.plugin.audit", "specrun.plugin.launches"} & set(sys.modules)
            assert not {"torch", "triton", "specrun.backends"} & set(sys.modules)
            assert "specrun" not in str(sys.meta_path)
        """,
    )
    assert project.pytest(target=None)["test_plain"].status == "passed"
