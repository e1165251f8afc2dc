"""Beside plugins that take over how a test is run. These two act as pytest-forked and pytest-rerunfailures do."""

import json

FORKED = """
    import os, pickle, pytest
    from _pytest.runner import runtestprotocol

    def pytest_addoption(parser):
        parser.addoption("--forked", action="store_true")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(item):
        if not item.config.getvalue("forked"):
            return None
        if not (pid := os.fork()):
            reports = runtestprotocol(item, log=False)
            item.config.rootpath.joinpath("reports").write_bytes(pickle.dumps(reports))
            os._exit(0)
        os.waitpid(pid, 0)
        for report in pickle.loads(item.config.rootpath.joinpath("reports").read_bytes()):
            item.ihook.pytest_runtest_logreport(report=report)
        return True
"""
RERUNS = """
    from _pytest.runner import runtestprotocol

    def pytest_runtest_protocol(item, nextitem):
        for is_last in (False, True):
            item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
            for report in runtestprotocol(item, nextitem=nextitem, log=False):
                report.outcome = "rerun" if report.failed and not is_last else report.outcome
                item.ihook.pytest_runtest_logreport(report=report)
                if report.outcome == "rerun":
                    break
        return True
"""
SPEC = """
    specrun: 1
    tests:
      - name: fill
        kernel: |
          @triton.jit
          def fill(out):
              tl.store(out, 1.0)
        tensors: {out: {shape: []}}
        expect: {out: 1}
"""
TESTS = """
    import pytest, torch, triton, triton.language as tl

    @triton.jit
    def fill(out, value):
        tl.store(out, value)

    @pytest.mark.parametrize("value", [2, 3])
    def test_fill(value):
        fill[(1,)](torch.empty(1), value)
"""
INTERPRET = {"TRITON_INTERPRET": "1"}


def test_forked_tests_are_recorded_and_specs_still_run(project):
    project.write("conftest.py", FORKED)
    project.write("fill.spec.yaml", SPEC)
    project.write("test_fill.py", TESTS)
    result = project.pytest("--forked", "--spec-record=recorded", "--spec-level=basic", env=INTERPRET)
    assert result.named("passed") == ["fill", "test_fill[2]", "test_fill[3]"], result.output
    assert "wrote recorded/fill.spec.yaml from 2 launches" in result.output


def test_a_case_that_is_run_again_is_reported_once(project):
    project.write("conftest.py", RERUNS)
    project.write("fill.spec.yaml", SPEC.replace("{out: 1}", "{out: 2}"))
    result = project.pytest("--spec-json=report.json", "--spec-level=basic")
    cases = json.loads((project.folder / "report.json").read_text())["cases"]
    assert [case["verdict"] for case in cases] == ["failed"] and "; failed: 1\n" in result.output


def test_a_spec_that_cannot_be_written_leaves_no_file_and_fails_the_run(project):
    full = "def pytest_runtest_teardown(): resource.setrlimit(resource.RLIMIT_FSIZE, (50, resource.RLIM_INFINITY))"
    project.write("conftest.py", f"import resource\n{full}\n")
    project.write("test_fill.py", TESTS)
    words = ("-m", "pytest", "--spec-record=recorded", "-k2", "-s", "-pno:cacheprovider")
    done = project.command(*words, env=INTERPRET)
    assert done.returncode == 3 and "cannot write recorded/fill.spec.yaml: File too large" in done.stdout
    assert list((project.folder / "recorded").iterdir()) == []
