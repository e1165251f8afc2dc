"""A slow case holds back no result of its batch."""

import json

# Case 3 goes on only once pytest has reported case 2, and then presses Ctrl-C.
SPEC = """
specrun: 1
tests:
  - name: step
    matrix: {n: [0, 1, 2, 3, 4, 5, 6, 7]}
    timeout: 30
    setup: |
      import os, pathlib, signal, time
      def step(n):
          if n == 3:
              while not pathlib.Path("pid").exists():
                  time.sleep(0.01)
              os.kill(int(pathlib.Path("pid").read_text()), signal.SIGINT)
              time.sleep(600)
          return n
    call: step(n)
    assert: result != 2
"""
CONFTEST = """
import os, pathlib
from specrun.pool.backlog import Backlog

take = Backlog.take
Backlog.take = lambda self, most: take(self, 8)  # one batch, however busy the machine is

def pytest_runtest_call(item):
    if item.name == "step[3]":
        pathlib.Path("draft").write_text(str(os.getpid()))
        os.rename("draft", "pid")
"""


def test_results_come_before_a_slow_case_ends_and_an_interrupt_names_it(project):
    project.write("specs/a.yaml", SPEC)
    project.write("conftest.py", CONFTEST)
    result = project.pytest("--spec-jobs=1", "--spec-json=report.json")
    assert result.status == 2 and "specrun: interrupted while running specs/a.yaml::step[3]\n" in result.output
    report = json.loads((project.folder / "report.json").read_text())
    assert [case["verdict"] for case in report["cases"]] == ["passed", "passed", "failed"]
    assert report["runs"][0]["interrupted"] == ["specs/a.yaml::step[3]"]
