"""Every check catches a wrong kernel and names the cause, and passes the right one."""

import re
import shutil
from pathlib import Path

import pytest
import yaml
from projects import RUNNING_TARGETS, Project

PLANTED = Path(__file__).with_name("planted")
CAUSES = {
    entry["name"]: entry["description"]
    for file in sorted(PLANTED.glob("*.yaml"))
    for entry in yaml.safe_load(file.read_text())["tests"]
}


@pytest.fixture(scope="module", params=RUNNING_TARGETS)
def run(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("planted"))
    shutil.copytree(PLANTED, project.folder / "specs")
    # Each child that meets a custom op imports torch's compiler, which takes seconds.
    runners = ["--spec-runners=1"] if request.param == "interpreter" else []
    return project.pytest("specs", "-W", "error::specrun.WeakCheck", *runners, target=request.param)


def cases_of(run, entry, variant):
    cases = [case for name, case in run.cases.items() if name.startswith(f"{entry}[") and name.endswith(f"{variant}]")]
    assert cases, run.output
    return cases


@pytest.mark.parametrize("entry", CAUSES)
def test_the_right_kernel_passes(run, entry):
    for case in cases_of(run, entry, "right"):
        assert case.status == "passed", case.text


@pytest.mark.parametrize("entry", CAUSES)
def test_the_wrong_kernel_fails_with_its_cause(run, entry):
    for case in cases_of(run, entry, "wrong"):
        assert case.status == "failed", case.text
        lines = (case.headline, case.headline.removeprefix("error in the spec: "))
        assert any(re.search(CAUSES[entry], line) for line in lines), case.text
