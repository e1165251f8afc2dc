"""Each probe catches a wrong kernel and passes its right twin, and none fails an honest kernel."""

import re
import shutil
from pathlib import Path

import pytest
import torch
import yaml
from projects import HAS_GPU, RUNNING_TARGETS, Project

from specrun.model.checks import CHECKS
from specrun.tensors.layouts import FARTHER, geometry

SPECS = Path(__file__).with_name("probes")
STRICT = ("-W", "error::specrun.WeakCheck")


def entries(name):
    return {entry["name"]: entry for entry in yaml.safe_load((SPECS / f"{name}.yaml").read_text())["tests"]}


PLANTED = {
    name: entry["description"].split(": ", 1)
    for level in ("standard", "thorough")
    for name, entry in entries(level).items()
}

SMALL = """
    specrun: 1
    defaults:
      kernel: |
        @triton.jit
        def softmax(x, out):
            powers = tl.exp(tl.load(x + tl.arange(0, 64)))
            tl.store(out + tl.arange(0, 64), powers / tl.sum(powers))
      tensors: {x: {shape: [64]}, out: {shape: [64]}}
      expect: {out: x.softmax(0)}
    tests:
      - {name: open}
      - {name: waived, waive: {check: large-values, reason: the scores are bounded}}
      - {name: without_a_reference, expect: {out: null}, tensors: {out: {role: out}}, assert: out > 0}
      - name: loosely_stated
        kernel: |
          @triton.jit
          def sigmoid(x, out):
              values = tl.load(x + tl.arange(0, 64))
              tl.store(out + tl.arange(0, 64), tl.where(values < 50, tl.sigmoid(values), 0))
        expect: {out: x.sigmoid()}
        tolerance: {rtol: 0.01, atol: 0.01}
    """


@pytest.fixture(scope="module", params=RUNNING_TARGETS)
def runs(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("probes"))
    shutil.copytree(SPECS, project.folder / "specs")
    project.write("specs/small.yaml", SMALL)
    standard = project.pytest("specs/standard.yaml", "specs/small.yaml", *STRICT, target=request.param)
    files = ("specs/thorough.yaml", "specs/honest.yaml")
    return standard, project.pytest(*files, "--spec-level=thorough", *STRICT, target=request.param)


def cases_of(runs, entry, variant=""):
    found = [
        case for run in runs for name, case in run.cases.items() if re.fullmatch(rf"{entry}(\[.*{variant}\])?", name)
    ]
    assert found, runs[0].output + runs[1].output
    return found


def test_every_probe_that_one_gpu_can_make_has_a_planted_bug():
    probes = {check.name for check in CHECKS if check.file.startswith("probes.")}
    assert probes - {check for check, _ in PLANTED.values()} == {"other-device"}


@pytest.mark.parametrize("entry", PLANTED)
def test_the_right_kernel_passes(runs, entry):
    for case in cases_of(runs, entry, "right"):
        assert case.status == "passed", case.text


@pytest.mark.parametrize("entry", PLANTED)
def test_the_wrong_kernel_fails_and_the_probe_is_named(runs, entry):
    check, pattern = PLANTED[entry]
    for case in cases_of(runs, entry, "wrong"):
        assert case.status == "failed", case.text
        assert re.search(pattern, case.headline), case.text
        assert f"check:   {check}\n" in case.text


@pytest.mark.parametrize("entry", entries("honest"))
def test_an_honest_kernel_passes(runs, entry):
    may_skip = "skip" in entries("honest")[entry]
    for case in cases_of(runs, entry):
        assert case.status == "passed" or (may_skip and case.status == "skipped"), case.text


def test_what_a_probe_could_not_judge_is_said(runs):
    standard, thorough = runs
    assert "not checked in 1 case: probes: no reference says what is right for other inputs" in standard.output
    assert "large-values: an error is gross, but within the stated tolerance" in standard.output
    assert "large-values: the reference is not finite, not continuous or not exact enough" in thorough.output


def test_a_probe_can_be_waived(runs):
    assert (runs[0]["open"].status, runs[0]["waived"].status) == ("failed", "passed")


def test_the_lines_in_a_failure_do_what_they_say(runs, project):
    entries = []
    for entry in ("softmax_without_its_maximum", "slots_past_each_length"):
        text = cases_of(runs, entry, "wrong")[-1].text
        assert re.search(r"^  x holds -?[\d.]+, .*; from ", text, re.MULTILINE), text
        spec = yaml.safe_load((SPECS / "standard.yaml").read_text())
        written = next(each for each in spec["tests"] if each["name"] == entry)
        for name, start in (("ordinary", "as an ordinary case"), ("domain", "state its domain")):
            line = yaml.safe_load(re.search(rf"{start}: (.*)", text)[1])
            tensors = written.get("tensors", {}) | line["tensors"]
            entries.append(written | {"name": f"{name}_{entry}", "tensors": tensors, "dtypes": ["float32"]})
    project.write("specs/pasted.yaml", yaml.safe_dump(spec | {"tests": entries}, sort_keys=False))
    result = project.pytest("specs")
    failed = [f"ordinary_{entry}[float32-wrong]" for entry in ("softmax_without_its_maximum", "slots_past_each_length")]
    assert (result.named("failed"), len(result.named("passed"))) == (failed, 6), result.output
    assert not any("; with " in result[name].headline for name in failed)


@pytest.mark.parametrize("target", RUNNING_TARGETS)
def test_many_rows_are_moved_beyond_int32_where_there_is_room(project, target):
    entry = entries("thorough")["loaded_row_times_stride"]
    entry["tensors"]["x"]["shape"], entry["tensors"]["rows"]["values"] = [40000, 64], [30000, 1]
    others = [check.name for check in CHECKS if check.file.startswith("probes.") and check.name != "layouts"]
    entry["waive"] = {"check": others, "reason": "they take time"}
    spec = yaml.safe_load((SPECS / "thorough.yaml").read_text()) | {"tests": [entry]}
    project.write("specs/rows.yaml", yaml.safe_dump(spec, sort_keys=False))
    result = project.pytest("specs", "--spec-level=thorough", target=target)
    assert result["loaded_row_times_stride[right]"].status == "passed", result.output
    if target == "gpu":
        assert "with most rows of x beyond element 2^31" in result["loaded_row_times_stride[wrong]"].headline
    else:
        assert "not checked in 2 cases: layouts: memory is short for so many rows" in result.output


def test_the_line_for_far_rows_makes_an_ordinary_case(runs, project):
    text = cases_of(runs, "loaded_row_times_stride", "wrong")[-1].text
    assert "as an ordinary case: tensors: {x: {layout: farther}}" in text
    entry = entries("thorough")["loaded_row_times_stride"]
    entry["tensors"]["x"]["layout"] = "farther"
    spec = yaml.safe_load((SPECS / "thorough.yaml").read_text()) | {"tests": [entry]}
    project.write("specs/pasted.yaml", yaml.safe_dump(spec, sort_keys=False))
    result = project.pytest("specs", "--spec-level=basic")
    assert [case.status for case in result.cases.values()] == ["passed", "failed"], result.output
    assert "its offset overflowed int32" in result.output


@pytest.mark.parametrize("shape", [(5, 3), (8, 16), (1000, 129), (1, 9, 4), (4, 3, 5), (3, 67, 1000)])
def test_most_rows_lie_beyond_int32_and_every_stride_within_it(shape):
    strides = geometry(shape, FARTHER).strides
    rows = torch.ones(shape[:-1]).nonzero()
    starts = (rows * torch.tensor(strides[:-1])).sum(1)
    assert (starts >= 2**31).double().mean() > 0.5
    assert max(strides) < 2**31


@pytest.mark.skipif(not HAS_GPU or torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_a_launch_on_the_wrong_gpu_fails(project):
    spec = """
        specrun: 1
        tests:
          - name: negated
            matrix: {variant: [right, wrong]}
            setup: |
              @triton.jit
              def negate(x, out):
                  tl.store(out + tl.arange(0, 64), -tl.load(x + tl.arange(0, 64)))

              def negated(x):
                  with torch.cuda.device({{ "x.device" if variant == "right" else None }}):
                      negate[(1,)](x, out := torch.empty_like(x))
                  return out
            tensors: {x: {shape: [64], layout: contiguous}}
            call: negated(x)
            expect: {result: -x}
        """
    project.write("specs/devices.yaml", spec)
    result = project.pytest("specs", "--spec-level=thorough", target="gpu")
    assert result["negated[right]"].status == "passed", result.output
    assert result["negated[wrong]"].headline.startswith("negate is launched on cuda:0, but its tensors lie on cuda:1")
