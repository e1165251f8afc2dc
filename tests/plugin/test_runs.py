"""Whole runs: what pytest prints, and how its own options behave."""

import re

import pytest
from projects import HAS_GPU

SPEC = """
specrun: 1
tests:
  - name: fill
    matrix:
      count: [8, 5, 7]
    kernel: |
      @triton.jit
      def fill(x, out, count):
          i = tl.arange(0, 8)
          tl.store(out + i, tl.load(x + i), mask=i < count)
    tensors:
      x: {shape: [8], values: arange()}
      out: {shape: [8]}
    expect: {out: x}
"""


@pytest.fixture
def project(project):
    project.write("specs/fill.yaml", SPEC)
    return project


def test_a_failure_report_and_the_rerun_of_failures(project):
    result = project.pytest("specs")
    report = re.sub(r"Triton [\w.+]+", "Triton X", re.sub(r"kernels/\w+", "kernels/HASH", result["fill[5]"].text))
    assert report.splitlines() == [
        "out: 3 of 8 elements were never written, all in the tail: the last 3, from [5]",
        "  specs/fill.yaml:3  fill  count=5  on the interpreter (CPU, no GPU), Triton X",
        "  index    got        want",
        "  [5]      (poison)   5",
        "  [6]      (poison)   6",
        "  [7]      (poison)   7",
        "  hint:    check the grid and the mask of each store",
        "  kernel:  .specrun/kernels/HASH.py",
        "  rerun:   pytest 'specs/fill.yaml::fill[5]' --spec-target=interpreter",
    ]
    kernel_file = re.search(r"kernel:  (\S+)", result["fill[5]"].text)[1]
    assert "def fill(x, out, count)" in (project.folder / kernel_file).read_text()
    header, summary = re.findall(r"specrun: on the interpreter \(CPU, no GPU\), Triton [\w.+]+(.*)", result.output)
    assert (header, summary) == ("", "; failed: 2, passed: 1")
    assert list(project.pytest("specs", "--lf", "-x").cases) == ["fill[5]"]


def test_a_broken_file_fails_the_run_but_the_others_run(project):
    project.write("specs/broken.yaml", SPEC + "    tolerance: {atoll: 1}\n")
    result = project.pytest("specs", "-k", "fill[8]")
    assert result.status == 1
    assert "specs/broken.yaml:15:17: unknown key 'atoll' in tolerance; did you mean 'atol'?" in result.output
    assert result["fill[8]"].status == "passed"


def test_data_depends_on_the_seed_and_not_on_the_company(project):
    project.write("specs/fill.yaml", SPEC.replace(", values: arange()", ""))

    def wanted(*words):
        return re.findall(r"\(poison\) +(\S+)", project.pytest(*words)["fill[7]"].text)

    in_company, with_another_seed = wanted("specs"), wanted("specs", "--spec-seed=1")
    project.cold = True  # forks of one parent hash strings alike
    assert in_company == wanted("specs/fill.yaml::fill[7]", "--spec-in-process") != with_another_seed


def test_in_process_runs_in_pytests_process_and_still_judges_compile_errors(project):
    project.write("conftest.py", "import os\nos.environ['PYTEST_PID'] = str(os.getpid())\n")
    project.write(
        "specs/fill.yaml",
        SPEC.replace("[8, 5, 7]", "[8]")
        + "    setup: import os\n    assert: os.environ['PYTEST_PID'] == str(os.getpid())\n"
        + "  - {name: refused, template: binary, ops: ['&'], raises: {type: CompilationError}}\n",
    )
    result = project.pytest("specs", "--spec-in-process")
    assert result.named("passed") == ["fill[8]", "refused[and]"], result.output


@pytest.mark.skipif(HAS_GPU, reason="needs a machine without a GPU")
def test_without_a_gpu(project):
    result = project.pytest("specs", target="gpu")
    assert (result.status, result.cases) == (4, {})
    assert "--spec-target gpu: no GPU was found" in result.output
    assert "specrun: on the interpreter" in project.pytest("specs", target="auto").output


def test_without_the_extra_one_message_says_what_to_install(project):
    project.write("conftest.py", "import sys\nsys.modules['triton'] = None\n")
    result = project.pytest("specs")
    assert result.status == 4
    assert result.output.count("pip install triton (the extra specrun[triton])") == 1


def test_a_case_that_pytest_skips_never_runs(project):
    project.write("specs/fill.yaml", SPEC + "    setup: open('ran {{ count }}', 'w').close()\n")
    project.write("conftest.py", "def pytest_collection_modifyitems(items):\n    items[1].add_marker('skip')\n")
    assert project.pytest("specs").named("skipped") == ["fill[5]"]
    assert sorted(path.name for path in project.folder.glob("ran *")) == ["ran 7", "ran 8"]


def test_runxfail_shows_the_report_behind_an_xfail(project):
    project.write("specs/fill.yaml", SPEC + "    xfail: {when: count < 8, reason: known}\n")
    assert project.pytest("specs", "--runxfail")["fill[5]"].headline.startswith("out: 3 of 8 elements were never")


def test_a_test_file_runs_itself(project):
    project.write(
        "test_self.py",
        """
        import specrun

        def test_right(): assert 1 + 1 == 2
        def test_wrong(): assert 1 + 1 == 3

        if __name__ == "__main__":
            specrun.main()
        """,
    )
    assert project.command("test_self.py").returncode == 1
    done = project.command("test_self.py", "-k", "right")
    assert (done.returncode, "1 passed, 1 deselected" in done.stdout) == (0, True)


def test_pytest_rewrites_the_users_asserts_and_not_specruns(project):
    project.write(
        "test_own.py",
        """
        from specrun.plugin import reports

        def test_loaders():
            assert type(__loader__).__name__ == "AssertionRewritingHook"
            assert type(reports.__loader__).__name__ == "SourceFileLoader"
        """,
    )
    result = project.pytest("test_own.py")
    assert result.named("passed") == ["test_loaders"], result.output
