"""`specrun watch` and an endless loop; and its `-k`."""

import os
import subprocess
import threading

import pytest
import warm

from specrun.cli.options import Keywords
from specrun.util.errors import CommandError

SPEC = """
specrun: 1
defaults: {assert: "True"}
tests:
  - {name: done, call: abs(1)}
  - name: loop
    setup: |
      import os, time
      def loop():
          while CONDITION:
              with open("looping", "w") as pipe:
                  pipe.write(str(os.getpid()))
              time.sleep(600)
    call: loop()
  - {name: behind, call: abs(1)}
  - {name: unwanted, call: abs(1)}
"""


def test_a_save_cancels_the_round_and_its_unfinished_cases_run_again(project):
    project.write("specs/a.yaml", SPEC.replace("CONDITION", "True"))
    os.mkfifo(project.folder / "looping")
    options = ["--spec-target=interpreter", "--spec-jobs=1", "--spec-level=basic", "-k", "not unwanted"]
    command = warm.python(["-m", "specrun", "watch", "specs", *options], os.environ)
    with subprocess.Popen(command, cwd=project.folder, stdout=subprocess.PIPE, text=True) as process:
        deadline, lines = threading.Timer(120, process.kill), []
        deadline.start()
        for line in process.stdout:
            lines.append(line.strip().replace("specs/a.yaml::", ""))
            if lines[-1] == "passed done":
                looping = (project.folder / "looping").read_text()
                project.write("draft", SPEC.replace("CONDITION", "False")).replace(project.folder / "specs/a.yaml")
            if line.endswith("watching\n"):
                break
        is_still_looping = os.path.exists(f"/proc/{looping}/cwd")
        deadline.cancel()
        process.kill()
    said = [line for line in lines[1:-1] if not line.startswith(("specrun: still running", "WeakCheck"))]
    assert said == ["passed done", "specrun: a save cancelled 2 cases, from loop", "passed loop", "passed behind"]
    assert not is_still_looping


@pytest.mark.parametrize(
    ("expression", "matches"),
    [("", True), ("SUM[float16", True), ("norm and not (int8 or slow)", True), ("sum and int8", False)],
)
def test_keywords(expression, matches):
    assert Keywords(expression).match(["norm.yaml", "sum[float16-3]"]) is matches


@pytest.mark.parametrize("expression", ["a b", "a and", "(a", "()"])
def test_malformed_keywords(expression):
    with pytest.raises(CommandError, match="is not words joined by"):
        Keywords(expression)
