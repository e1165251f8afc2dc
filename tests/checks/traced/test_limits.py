"""What the trace does when it does not fit, is not wanted, or cannot be made: it says so."""

import json

import pytest
from projects import RUNNING_TARGETS, Project

SPEC = """
specrun: 1
defaults:
  setup: |
    from specrun.backends.triton.trace import records

    records.MOST_RECORDS = 2048
  tensors:
    out: {shape: [65, 512], dtype: int32, values: 0, role: inout}
  grid: [64]
  assert: (out[0, :128] > 0).all()
tests:
  - name: long
    matrix: {spill: [0, 512]}
    kernel: &spills |
      @triton.jit
      def mark(out, spill):
          i = tl.arange(0, 1024)
          tl.store(out + tl.program_id(0) * 512 + i, tl.program_id(0) + 1, mask=i < 512 + spill)
  - name: in_parts
    matrix: {place: [-1, 8191, 8127, 8063, 7999]}
    kernel: |
      @triton.jit
      def mark(out, place):
          tl.store(out + tl.program_id(0) * 512 + tl.arange(0, 512), 1)
          tl.store(out + place, 2, mask=(tl.program_id(0) == 0) & (place >= 0))
    grid: [16]
  - name: waived
    args: {spill: 512}
    kernel: *spills
    waive: {check: races, reason: any of them may win}
  - name: spinning
    kernel: |
      @triton.jit
      def spin(out):
          lock = out + 512
          tl.atomic_xchg(lock, 1)
          for _ in range(300):
              if tl.atomic_cas(lock, 0, 1) == 0:
                  tl.store(lock + 1, 1)
          tl.store(out + tl.arange(0, 128), 1)
    grid: [8]
  - name: in_place
    kernel: |
      @triton.jit
      def bump(out):
          i = tl.arange(0, 512)
          tl.store(out + i, tl.load(out + i) + 1)
    grid: [1]
  - name: lock_as_an_input
    kernel: |
      @triton.jit
      def locked(lock, out):
          while tl.atomic_cas(lock, 0, 1) == 1:
              pass
          tl.store(out + tl.arange(0, 512), 1)
          tl.atomic_xchg(lock, 0)
    tensors:
      lock: {shape: [], dtype: int32, values: 0}
    grid: [2]
  - name: no_recorder
    call: out.add_(1)
    grid: null
"""


def cases_of(project, *words, target):
    project.pytest("specs", "--spec-json=report.json", *words, target=target)
    cases = json.loads((project.folder / "report.json").read_text())["cases"]
    return {case["id"].partition("::")[2]: case for case in cases}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("limits"))
    project.write("specs/limits.yaml", SPEC)
    return project


@pytest.fixture(scope="module", params=RUNNING_TARGETS)
def target(request):
    return request.param


@pytest.fixture(scope="module")
def cases(project, target):
    return cases_of(project, target=target)


def gaps(case):
    assert case["verdict"] == "passed", case
    return " ".join(case["unchecked"])


def test_a_long_trace_is_sampled_and_says_so(cases):
    assert "a sample of its addresses was analysed" in gaps(cases["long[0]"])


def test_a_sample_still_shows_a_race(cases):
    assert [finding["kind"] for finding in cases["long[512]"]["findings"]] == ["race"]


def test_the_interpreter_analyses_a_longer_trace_in_parts(cases, target):
    if target != "interpreter":
        pytest.skip("a GPU samples it")
    assert "did not fit" not in gaps(cases["in_parts[neg1]"])
    for place in (8191, 8127, 8063, 7999):  # one in each part
        assert [finding["kind"] for finding in cases[f"in_parts[{place}]"]["findings"]] == ["race"]


def test_a_waived_race_passes(cases):
    assert cases["waived"]["verdict"] == "passed"


def test_spinning_does_not_fill_the_trace(cases):
    assert "did not fit" not in gaps(cases["spinning"])


def test_only_a_gpu_can_judge_barriers(cases, target):
    assert ("the interpreter has no warps" in gaps(cases["in_place"])) == (target == "interpreter")


def test_a_lock_that_is_not_declared_as_scratch_only_warns(cases):
    assert cases["lock_as_an_input"]["weaknesses"] == [
        "the input lock is changed by atomics and put back; if it is a lock, give it `role: scratch`"
    ]


def test_a_run_that_nothing_recorded_is_listed(cases):
    assert "no launch was recorded" in gaps(cases["no_recorder"])


def test_the_level_basic_makes_no_trace(project):
    cases = cases_of(project, "-k", "long", "--spec-level=basic", target="interpreter")
    assert [gaps(case) for case in cases.values()] == ["", ""]
