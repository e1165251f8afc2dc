"""The script that lists what no spec exercises, and the share that the built-in specs reach."""

import runpy

import pytest
from projects import REPOSITORY

SCRIPT = REPOSITORY / "scripts" / "language_coverage.py"
SPEC = """
    specrun: 1
    defaults:
      kernel: |
        @triton.jit
        def apply(out):
            # tl.sqrt is only mentioned
            tl.store(out, tl.{{ op }}(0.0))
      tensors: {out: {shape: []}}
      expect: {out: 1}
    tests:
      - {name: runs, ops: [exp, math.cos]}
      - {name: skipped, ops: [sin], skip: {reason: never runs}}
      - {name: refused, ops: [erf], raises: {type: CompilationError}}
      - {name: skipped_elsewhere, ops: [exp2], skip: {when: target == "hip", reason: not there}}
"""


def test_the_built_in_specs_exercise_enough(project):
    done = project.command(SCRIPT)
    assert done.returncode == 0, done.stdout + done.stderr


def test_only_what_a_case_runs_counts(project):
    done = project.command(SCRIPT, project.write("few.yaml", SPEC))
    missing = {line.split(":")[0].strip() for line in done.stdout.splitlines()[1:]}
    assert done.returncode == 1
    assert ": 4 of " in done.stdout
    assert {"sqrt", "sin", "erf", "dot", "static_range"} <= missing
    assert not {"store", "exp", "cos", "exp2", "float32", "wraps"} & missing


def test_a_broken_spec_is_named(project):
    done = project.command(SCRIPT, project.write("broken.yaml", "specrun: 1\ntest: []\n"))
    assert done.returncode == 1
    assert "broken.yaml:2:1: " in done.stderr


@pytest.mark.parametrize(("missing", "explained", "enough"), [(0, 0, True), (5, 5, True), (5, 4, False), (6, 6, False)])
def test_enough_is_95_percent_and_a_reason_for_the_rest(missing, explained, enough):
    names = [f"function_{number}" for number in range(100)]
    report = runpy.run_path(str(SCRIPT))["report"]
    lines, verdict = report(set(names), set(names[missing:]), dict.fromkeys(names[:explained], "why"))
    assert verdict is enough
    assert len(lines) == 1 + missing
