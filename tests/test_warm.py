"""The warm parents are really used, are true to a cold start, and end with the tests."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import warm

pytestmark = pytest.mark.skipif(warm.IS_OFF, reason="SPECRUN_COLD_TESTS is set")

SPEC = """
specrun: 1
tests:
  - name: look
    setup: |
      import os, pathlib

      def look():
          print(pathlib.Path("/proc/self/cmdline").read_text().split("\\0"), os.environ["GIVEN"], os.getcwd())
    call: look()
    assert: result is None
"""


def test_children_come_from_the_parent_with_torch_and_get_the_runs_surroundings(project):
    project.write("specs/look.yaml", SPEC)
    printed = project.pytest("specs", env={"GIVEN": "for this run"})["look"].printed
    assert "parent.py', 'server'" in printed
    assert f"for this run {project.folder}\n" in printed


@pytest.mark.parametrize("name", ["PYTHONHASHSEED", "OMP_NUM_THREADS"])
def test_a_variable_that_is_read_at_the_start_makes_a_run_cold(name):
    assert warm.python(["-m", "pytest"], os.environ | {name: "77"}) == [sys.executable, "-m", "pytest"]


def test_the_parents_and_their_runs_end_when_the_tests_are_killed(project):
    project.write("conftest.py", "import time\nprint('started', flush=True)\ntime.sleep(600)\n")
    script = "import os, subprocess, warm; subprocess.run(warm.python(['-m', 'pytest', '-s'], os.environ))"
    command = [sys.executable, "-c", f"import sys; sys.path.append({str(Path(__file__).parent)!r}); {script}"]
    with subprocess.Popen(command, cwd=project.folder, stdout=subprocess.PIPE) as tests:
        assert tests.stdout.readline() == b"started\n"
        tests.kill()
        assert tests.communicate(timeout=60) == (b"", None)  # each of them holds the pipe open while it lives
