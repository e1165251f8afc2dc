"""Configs of different kernels are pinned in the same rerun, and a failure still names its own."""

import re
import shutil
from pathlib import Path

import pytest
from projects import RUNNING_TARGETS, Project


@pytest.fixture(scope="module", params=RUNNING_TARGETS)
def project_and_run(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("tuners"))
    shutil.copy(Path(__file__).with_name("several_tuners.yaml"), project.folder)
    run = project.pytest("several_tuners.yaml", "--spec-jobs=1", target=request.param)
    return project, run, request.param


@pytest.fixture
def run(project_and_run):
    return project_and_run[1]


def named_in(case):
    assert case.status == "failed", case.text
    return [f"{kernel}-{number}" for number, kernel in re.findall(r"config (\d+) of (\w+)", case.headline)]


def test_the_reruns_number_the_largest_tuners_configs(project_and_run):
    project, run, _ = project_and_run
    assert run["right"].status == "passed", run["right"].text
    assert set((project.folder / "runs.txt").read_text().splitlines()) == {"1 1 1", "2 2 2", "3 3 1", "1 4 1"}


@pytest.mark.parametrize("bad", ["first-3", "second-2", "second-4", "second-1", "third-1"])
def test_a_failure_names_its_kernel_and_config_alone(run, bad):
    assert named_in(run[f"one_is_wrong[{bad}]"]) == [bad]


def test_so_does_one_that_spoils_the_first_run(run):
    assert named_in(run["wrong_while_tuning"]) == ["spoils-2"]


def test_so_does_a_crash(run):
    assert named_in(run["crashes"]) == ["second-2"]
    assert "it was checking autotune, rerun 2 of 4" in run["crashes"].text


def test_configs_that_fail_only_together_are_both_named(run):
    assert named_in(run["wrong_together"]) == ["first-2", "third-2"]


def test_a_config_that_its_rerun_did_not_reach_gets_one_of_its_own(run):
    assert named_in(run["reached_under_one_config"]) == ["second-3"]


def test_the_key_config_holds_while_other_kernels_are_rerun(run):
    assert run["held_to_a_right_one"].status == "passed", run["held_to_a_right_one"].text
    assert named_in(run["held_to_the_wrong_one"]) == ["second-2"]


def test_repro_pins_both_configs(project_and_run):
    project, _, target = project_and_run
    case = "several_tuners.yaml::wrong_together"
    written = project.command("-m", "specrun", "repro", case, f"--spec-target={target}")
    assert "_autotune_untimed(first=2, third=2)" in written.stdout, written.stderr
    done = project.command(project.write("script.py", written.stdout))
    assert "AssertionError" in done.stderr
