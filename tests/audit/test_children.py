"""Under `--spec-audit`, what a child process launches counts for a test, and one fault is shown once."""

import json
import re

import pytest

TESTS = """
    import multiprocessing, os, subprocess, sys
    from pathlib import Path
    import pytest
    from family import await_file, fill, fork

    left = []

    @pytest.mark.parametrize("n", [pytest.param(8, id="right"), pytest.param(9, id="wrong")])
    def test_fork(n): os.waitpid(fork((fill, "in_fork", n)), 0)

    @pytest.mark.parametrize("n", [pytest.param(8, id="right"), pytest.param(9, id="wrong")])
    def test_forkserver(n):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["family"])
        (process := context.Process(target=fill, args=("in_spawn", n))).start()
        process.join()

    @pytest.fixture(scope="module")
    def server():
        with multiprocessing.get_context("fork").Pool(1) as pool:
            yield pool

    @pytest.mark.parametrize("n", [pytest.param(8, id="right"), pytest.param(10, id="wrong")])
    def test_server(server, n): server.apply(fill, ("in_fork", n))

    def test_does_not_wait(): left.append(fork((await_file, "go"), (fill, "in_subprocess", 9)))

    def test_bystander():
        Path("go").touch()
        os.waitpid(left.pop(), 0)

    def test_not_followed(): subprocess.run([sys.executable, "-c", ""], env={}, check=True)

    def test_leaves_one_running():
        code = "print(flush=True); import sys; sys.stdin.read()"
        left.append(subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        left[0].stdout.readline()

    @pytest.mark.parametrize("number", range(20))
    def test_many(number): fill("in_parent", 9 + number % 2)

    def test_also_by_itself():
        fill("in_parent", 9)
        assert "its own" == "failure"
    """
CONFTEST = """
    import os
    if os.environ.get("PYTEST_XDIST_WORKER"):
        import kernels
        kernels.increment[(1,)](kernels.randn(16), 16)
    """


@pytest.fixture(scope="module")
def result(audit, shared_project):
    shared_project.write("test_mine.py", TESTS)
    shared_project.write("conftest.py", CONFTEST)
    return audit("test_mine.py", "-n1", "-vv", "--spec-json=r.json")


def test_a_childs_finding_fails_the_test_that_it_worked_for(result):
    failed = [name for name in result.named("failed") if not name.startswith("test_many")]
    assert failed == ["test_fork[wrong]", "test_forkserver[wrong]", "test_server[wrong]", "test_also_by_itself"]
    assert len(result.named("passed")) == 7, result.output
    assert "at:      family.py:30\n" in result["test_forkserver[wrong]"].text


def test_a_finding_that_comes_after_its_test_is_that_tests_in_the_summary_and_the_report(result, shared_project):
    assert "specrun: a process that test_mine.py::test_does_not_wait left running has a finding:\n" in result.output
    cases = {
        case["id"]: case["verdict"] for case in json.loads((shared_project.folder / "r.json").read_text())["cases"]
    }
    assert cases["test_mine.py::test_does_not_wait"] == "failed" and "test_mine.py::test_bystander" not in cases


def test_the_processes_that_were_not_checked_are_named(result, shared_project):
    [run] = json.loads((shared_project.folder / "r.json").read_text())["runs"]
    assert [note["code"] for note in run["notes"]] == ["process-not-followed", "process-still-running"]
    assert all(f"specrun: not checked: {note['text']}\n" in result.output for note in run["notes"])


def test_one_fault_in_many_tests_is_one_entry(result):
    line = "family.py:20 in in_parent: x: 1 element is written out of bounds, past its end"
    assert "specrun: 4 faults:\n" in result.output
    assert f"  {line}; in test_mine.py::test_many[0] and 20 other tests\n" in result.output
    assert result.output.count(f"specrun: {line}\n") == 1  # as soon as it was met
    failures, _, listed = result.output.partition("short test summary info")
    assert failures.count("launch:  in_parent") == listed.count("launch:  in_parent") == 2
    assert "assert 'its own' == 'failure'" in failures and listed.count("FAILED test_mine.py::test_many") == 20
    assert "launch:  in_parent" in result["test_many[19]"].text  # JUnit has each in full


def test_a_launch_in_a_conftest_is_checked(result):
    assert re.search(r"^  increment \S+: 1 launch$", result.output, re.MULTILINE)


def test_a_late_finding_alone_makes_the_run_red(audit, shared_project, result):
    (shared_project.folder / "go").unlink()
    late = audit("test_mine.py", "-k", "does_not_wait or bystander")
    assert (late.status, len(late.named("passed"))) == (1, 2), late.output


def test_imports_for_which_no_test_answers(audit, shared_project, result):
    launch = "from family import fill\nfill('{}', 9)\n"
    shared_project.write("script.py", launch.format("in_fork"))
    shared_project.write("left_out.py", launch.format("in_spawn") + "def test_other(): pass")
    run = audit("script.py", "left_out.py", "honest.py", "-k", "happens_once", "--spec-json=imports.json")
    assert (run.status, run.named("passed")) == (1, ["test_in_place_happens_once"]), run.output
    assert "specrun: the import of script.py has a finding:\n" in run.output and "specrun: 1 fault:" in run.output
    assert re.search(r"in_spawn \S+ 1 launch, 1 with a finding", run.output)
    cases = json.loads((shared_project.folder / "imports.json").read_text())["cases"]
    assert [case["id"] for case in cases if case["verdict"] == "failed"] == ["script.py::import"]
