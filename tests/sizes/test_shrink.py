"""`specrun shrink`, and `specrun repro` of what `vary` and shrinking find."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from projects import RUNNING_TARGETS

PLANTED = Path(__file__).with_name("planted.yaml").read_text()
SPEC = """
specrun: 1
defaults:
  setup: |
    import os, signal, time

    @triton.jit
    def mark(out, value):
        tl.store(out, value)

    def run(out, wrong, crashes=False, seconds=0):
        time.sleep(seconds)
        if crashes:
            os.kill(os.getpid(), signal.SIGSEGV)
        mark[(1,)](out, 3 if wrong else 2)
  tensors: {out: {shape: []}}
  expect: {out: 2}
  matrix: {N: [900]}
tests:
  - {name: amid_crashes, call: "run(out, N >= 700, crashes=N in (2, 512))"}
  - {name: slow, vary: {N: [1, 900]}, call: "run(out, N >= 700, seconds=0 if N == 900 else 60)"}
  - {name: right, call: "run(out, N < 0)"}
"""


def specrun(project, *words, target="interpreter"):
    return project.command("-m", "specrun", *words, f"--spec-target={target}")


def entry_in(output):
    [entry] = yaml.safe_load(output)
    return entry


@pytest.mark.parametrize("target", RUNNING_TARGETS)
def test_a_tail_bug_shrinks_to_its_first_size_and_the_entry_can_be_pasted(project, target):
    text = PLANTED.replace("N: [256]", "N: [4999]")
    project.write("specs/planted.yaml", text)
    done = specrun(project, "shrink", "specs/planted.yaml::tail[4999-wrong]", target=target)
    entry = entry_in(done.stdout)
    assert entry["matrix"] == {"N": [4097], "variant": ["wrong"]} and "vary" not in entry
    assert entry["tensors"] == {"x": {"shape": ["N"], "values": 1}}
    assert done.returncode == 0 and re.search(r"still fails with N=4999\n.*still fails with N=4097\n", done.stderr)
    project.write("specs/planted.yaml", text + done.stdout)
    pasted = project.pytest("specs", "-k", "tail_shrunk", target=target)["tail_shrunk[4097-wrong]"]
    assert pasted.headline.startswith("result: 1 of 4097 elements was never written")


def test_one_config_is_kept_and_used_alone(project):
    project.write("specs/planted.yaml", PLANTED)
    done = specrun(project, "shrink", "specs/planted.yaml::config[8-wrong]")
    entry = entry_in(done.stdout)
    assert entry["matrix"]["N"] == [97] and entry["config"].startswith("config 2 of total (BLOCK=32 ")
    other = done.stdout.replace("config_shrunk", "other").replace("2 of total (BLOCK=32", "1 of total (BLOCK=128")
    project.write("specs/planted.yaml", PLANTED + done.stdout + other)
    result = project.pytest("specs", "-k", "shrunk or other")
    assert (result.named("failed"), result.named("passed")) == (["config_shrunk[97-wrong]"], ["other[97-wrong]"])


def test_a_named_axis_shrinks_past_crashes_which_are_another_failure(project):
    project.write("spec.yaml", SPEC)
    done = specrun(project, "shrink", "spec.yaml::amid_crashes", "--axis", "N")
    assert entry_in(done.stdout)["matrix"] == {"N": [700]}


def test_the_budget_cuts_an_attempt_short(project):
    project.write("spec.yaml", SPEC)
    done = specrun(project, "shrink", "spec.yaml::slow", "--budget", "0.5")
    assert done.returncode == 0 and "out of time" in done.stderr
    assert entry_in(done.stdout)["matrix"] == {"N": [900]}


def test_ctrl_c_gives_the_best_so_far(project):
    project.write("spec.yaml", SPEC)
    command = [sys.executable, "-m", "specrun", "shrink", "spec.yaml::slow", "--spec-target=interpreter"]
    with subprocess.Popen(command, cwd=project.folder, stdout=-1, stderr=-1, text=True) as process:
        next(line for line in process.stderr if "still fails" in line)
        process.send_signal(signal.SIGINT)
        out, err = process.communicate()
    assert process.returncode == 130 and "interrupted, so this is only the best so far" in err
    assert entry_in(out)["name"] == "slow_shrunk"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["shrink", "spec.yaml::right"], r"right\[900\] does not fail on the interpreter.*, so there is nothing to"),
        (["shrink", "spec.yaml::right", "--axis=n"], r"--axis: right\[900\] has no axis 'n'; did you mean 'N'\?"),
        (["repro", "spec.yaml::right", "--axis=N"], "--axis and --budget need --shrink"),
    ],
)
def test_mistakes(project, words, message):
    project.write("spec.yaml", SPEC)
    done = specrun(project, *words)
    assert done.returncode and not done.stdout and re.search(message, done.stderr), done.stderr


@pytest.mark.parametrize(
    ("words", "heading"),
    [
        (["specs/planted.yaml::tail[256-wrong]"], "at N=4097, from vary"),
        (["specs/planted.yaml::config[8-wrong]", "--shrink"], "shrunk to config_shrunk[97-wrong]"),
    ],
)
def test_repro_writes_the_size_that_fails(project, words, heading):
    project.write("specs/planted.yaml", PLANTED)
    done = specrun(project, "repro", *words)
    assert heading in done.stdout, done.stderr
    script = project.command(project.write("script.py", done.stdout))
    assert "AssertionError" in script.stderr and "only specrun" not in script.stderr, script.stderr


def test_no_attempt_fails_of_what_an_earlier_one_left_in_its_process(project):
    project.write("counter.py", "is_dirty = False")
    call = "run(out, vars(counter).update(is_dirty=counter.is_dirty or N >= 4) or counter.is_dirty)"
    entry = f"  - {{name: dirty, setup: import counter, matrix: {{N: [5]}}, call: '{call}'}}\n"
    project.write("spec.yaml", SPEC + entry)
    done = specrun(project, "shrink", "spec.yaml::dirty", "--axis", "N", "--spec-level=basic")
    assert entry_in(done.stdout)["matrix"] == {"N": [4]}, done.stderr
