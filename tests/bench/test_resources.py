"""`resources` gives the same verdicts on a GPU, for one that is not there, and behind the interpreter."""

import re
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest
from projects import Project, needs_gpu

from specrun.report.files import read_report

SPEC = Path(__file__).with_name("resources.yaml").read_text()


@pytest.fixture(scope="module", params=["cuda:90", "hip:gfx942", "interpreter", pytest.param("gpu", marks=needs_gpu)])
def run(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("resources"))
    project.write("specs/a.yaml", SPEC)
    result = project.pytest("specs", "--spec-json=r.json", "--spec-runners=1", target=request.param)
    return result, {case.name: case for case in read_report(project.folder / "r.json").cases}


def test_just_the_kernels_over_a_limit_fail(run):
    result, cases = run
    assert result.named("failed") == ["spills[1]", "registers[8-4]", "shared[8]", "tuned[1]", "alone[1]"], result.output
    assert {cases[name].findings[0].check for name in result.named("failed")} == {"resources"}


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("spills[1]", r"centre spills \d+ words per thread on \w+, and the limit is 0"),
        ("registers[8-4]", r"centre uses \d+ registers per thread on \w+, and the limit is 4"),
        ("shared[8]", r"centre uses \d+ bytes of shared memory on \w+, and the limit is 0"),
        ("tuned[1]", r"config 2 of centre \(.*num_warps=1 .*\) spills \d+ words per thread on \w+, and the limit is 0"),
    ],
)
def test_a_failure_names_the_kernel_the_figure_and_the_limit(run, name, pattern):
    assert re.fullmatch(f"resources: {pattern}", run[0][name].headline)


def test_without_a_binary_it_is_not_checked_and_a_case_with_no_other_check_is_skipped(run):
    result, cases = run
    assert "resources: no binary of Triton's was launched" in cases["no_binary"].unchecked
    assert result.named("skipped") == ["no_binary_alone"]


def test_the_report_has_each_config(run):
    found = [(each.kernel, each.config[:8], each.spills > 0) for each in run[1]["tuned[1]"].binaries]
    assert found == [("centre", "config 1", False), ("centre", "config 2", True)]
    assert run[1]["waived[1]"].binaries[0].spills > 0


def test_the_figures_are_those_that_cuobjdump_prints(project):
    project.write("specs/a.yaml", SPEC.replace("  resources: {spills: 0}\n", "", 1).partition("  - name: registers")[0])
    env = {"TRITON_CACHE_DIR": str(project.folder / "cache")}
    project.pytest("specs", "--spec-json=r.json", "--spec-runners=1", target="cuda:90", env=env)
    reported = [each for case in read_report(project.folder / "r.json").cases for each in case.binaries]
    tool = Path(find_spec("triton").origin).parent / "backends/nvidia/bin/cuobjdump"
    printed = [
        subprocess.check_output([tool, "-res-usage", each], text=True) for each in project.folder.rglob("*.cubin")
    ]
    wanted = [tuple(map(int, re.search(r"REG:(\d+) STACK:(\d+)", each).groups())) for each in printed]
    assert len(wanted) == 2 and sorted((each.registers, 4 * each.spills) for each in reported) == sorted(wanted)
