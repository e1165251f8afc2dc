"""Typical faults of serving kernels show on the generators' inputs, and the right twins pass."""

import re
from pathlib import Path

import pytest
from projects import RUNNING_TARGETS, Project

from specrun.spec import load_spec

SPECS = sorted(Path(__file__).parent.glob("*.yaml"))
BUGS = {ref.name: ref.axes["bug"] for spec in SPECS for ref in load_spec(spec).cases}
# How the first line of each failure begins and ends.
HEADLINES = {
    "dead_slot": r"out: .* NaN, .*; it depends on dead slots of v",
    "dead_page": r"out: .* NaN, .*; it depends on dead slots of v",
    "empty_sequence": r"out: 16 of 64 elements are NaN, all in one row[^;]*",
    "one_more": r"result: .*; it depends on dead slots of cache",
    "dead_slots_of_an_output": r"out: .* NaN.*; it depends on dead slots of cache",
    "no_maximum": r"out: .*; with large values in x",
    "idle_expert": r"means: .* NaN.*",
    "padding_id": r"means: 8 of 64 elements are wrong, all in one row \(the last\).*",
    "next_scale": r"scales: .* out of bounds.*",
    "last_byte_unwritten": r"(q|result\[0\]): 1 of 128 elements was never written.*",
}


@pytest.fixture(scope="module", params=RUNNING_TARGETS)
def run(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("serving"))
    for spec in SPECS:
        project.write(f"specs/{spec.name}", spec.read_text())
    return project.pytest("specs", "-W", "error::specrun.WeakCheck", "--spec-runners=1", target=request.param)


@pytest.mark.parametrize("name", BUGS)
def test_only_the_right_twin_passes(run, name):
    case = run[name]
    if name.startswith("scaled_dot") and case.status == "skipped":
        pytest.skip(case.text)  # older interpreters lack it
    assert case.status == ("passed" if BUGS[name] == "none" else "failed"), case.text
    if BUGS[name] != "none":
        assert re.fullmatch(HEADLINES.get(BUGS[name], r"\S+: .* elements (are|were) .*"), case.headline), case.text


def test_a_cache_with_dead_slots_does_not_count_as_fixed(run):
    assert "values are fixed" not in run.output
