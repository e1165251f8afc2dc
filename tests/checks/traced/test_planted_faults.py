"""The checks of the trace catch each planted fault and name it, and pass its right twin."""

import re
import shutil
from pathlib import Path

import pytest
import yaml
from projects import RUNNING_TARGETS, Project

PLANTED = Path(__file__).with_name("planted.yaml")
ENTRIES = {entry["name"]: entry for entry in yaml.safe_load(PLANTED.read_text())["tests"]}


@pytest.fixture(scope="module", params=RUNNING_TARGETS)
def run(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("traced"))
    (project.folder / "specs").mkdir()
    shutil.copy(PLANTED, project.folder / "specs")
    return project.pytest("specs", "-W", "error::specrun.WeakCheck", target=request.param)


def cases_of(run, entry, prefix):
    """By variant and id."""
    cases = {name: case for name, case in run.cases.items() if name.startswith(f"{entry}[")}
    assert cases, run.output
    if "skip" in ENTRIES[entry] and all(case.status == "skipped" for case in cases.values()):
        pytest.skip(next(iter(cases.values())).text)
    return [(found[0], case) for name, case in cases.items() if (found := re.search(rf"\b{prefix}\w*", name))]


@pytest.mark.parametrize("entry", ENTRIES)
def test_the_right_kernel_passes(run, entry):
    cases = cases_of(run, entry, "right")
    assert cases
    for _, case in cases:
        assert case.status == "passed", case.text


@pytest.mark.parametrize("entry", [name for name, entry in ENTRIES.items() if "description" in entry])
def test_the_wrong_kernel_fails_with_its_cause(run, entry):
    description, cases = ENTRIES[entry]["description"], cases_of(run, entry, "wrong")
    patterns = dict(re.findall(r"^(wrong\w+): (.*)$", description, re.MULTILINE))
    assert cases
    for variant, case in cases:
        assert case.status == "failed", case.text
        assert re.search(patterns.get(variant, description), case.text, re.DOTALL), case.text
