"""A trace that does not fit is made in parts. One that is not wanted, or cannot be made, says so."""

import json

import pytest
from projects import COMPILING_TARGETS, Project

SPEC = """
specrun: 1
defaults:
  setup: |
    from specrun.backends.triton.trace import launch, reading, records

    records.MOST_RECORDS, launch.MOST_UNSPLIT, reading.FEW_RECORDS = 2048, 2048, 0
  tensors:
    out: {shape: [65, 512], dtype: int32, values: 0, role: inout}
  grid: [64]
  assert: (out[0, :128] > 0).all()
tests:
  - name: long
    description: A limit on registers rules out the screen, so that the records fill many shares.
    matrix: {place: [-1, 32511, 20000, 8063, 700]}
    options: {maxnreg: 128}
    kernel: |
      @triton.jit
      def mark(out, place):
          tl.store(out + tl.program_id(0) * 508 + tl.arange(0, 512), 1, mask=tl.arange(0, 512) < 508)
          tl.store(out + place, 2, mask=(tl.program_id(0) == 0) & (place >= 0))
  - name: long_and_in_place
    description: Each share must start from the same values, or a later one would take the branch.
    kernel: |
      @triton.jit
      def bump(out):
          i = tl.program_id(0) * 512 + tl.arange(0, 512)
          before = tl.load(out + i)
          tl.store(out + i, before + 1)
          if tl.max(before) > 0:
              tl.store(out, tl.program_id(0))
    options: {maxnreg: 128}
    grid: [24]
  - name: many_loads_of_what_was_written
    matrix: {written: [4096, 4095]}
    kernel: |
      @triton.jit
      def fill(work, written):
          tl.store(work + tl.arange(0, 4096), 1, mask=tl.arange(0, 4096) < written)

      @triton.jit
      def mark(work, out, times):
          total = 0
          for step in range(times):
              i = tl.arange(0, 4096)
              total += tl.sum(tl.load(work + i, mask=i < 4095 + (step == 9), other=0) & 255)
          tl.store(out + tl.arange(0, 128), total)
    call: (fill[(1,)](work := out.new_empty(4096), written), mark[(1,)](work, out, 10, num_warps=32))
    grid: null
  - name: one_page_too_often
    matrix: {is_waived: [false, true]}
    kernel: |
      @triton.jit
      def mark(out):
          tl.store(out + tl.arange(0, 1024) % 128, 1)
    waive: {check: races, when: is_waived, reason: they all store the same}
  - name: waived
    kernel: |
      @triton.jit
      def mark(out):
          tl.store(out + tl.program_id(0) * 64 + tl.arange(0, 128), tl.program_id(0) + 1)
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


@pytest.fixture(scope="module", params=["interpreter", *COMPILING_TARGETS])
def target(request):
    return request.param


@pytest.fixture(scope="module")
def cases(project, target):
    return cases_of(project, target=target)


def gaps(case):
    assert case["verdict"] == "passed", case
    return " ".join(case["unchecked"])


def kinds(case):
    return [finding["kind"] for finding in case["findings"]]


def test_a_long_trace_is_checked_in_full(cases):
    assert "trace" not in gaps(cases["long[neg1]"]) + gaps(cases["long_and_in_place"])
    for place in (32511, 20000, 8063, 700):
        assert kinds(cases[f"long[{place}]"]) == ["race"]


def test_among_many_loads_one_of_unwritten_memory_is_found(cases):
    assert "trace" not in gaps(cases["many_loads_of_what_was_written[4096]"])
    assert kinds(cases["many_loads_of_what_was_written[4095]"]) == ["uninitialised"]


def test_a_call_that_returns_what_its_launches_gave_is_still_checked_for_a_bypass(cases):
    assert "bypass" not in gaps(cases["many_loads_of_what_was_written[4096]"])


def test_what_no_part_can_hold_is_an_error_unless_races_are_waived(cases):
    case = cases["one_page_too_often[False]"]
    assert (case["verdict"], case["findings"][0]["code"]) == ("error", "trace-too-long")
    assert "the whole trace of a launch" in gaps(cases["one_page_too_often[True]"])


def test_a_waived_race_passes(cases):
    assert cases["waived"]["verdict"] == "passed"


def test_spinning_does_not_fill_the_trace(cases):
    assert "trace" not in gaps(cases["spinning"])


def test_only_a_gpu_can_judge_barriers(cases, target):
    assert ("the interpreter has no warps" in gaps(cases["in_place"])) == (target == "interpreter")


def test_a_lock_that_is_not_declared_as_scratch_only_warns(cases):
    assert cases["lock_as_an_input"]["weaknesses"] == [
        "the input lock is changed by atomics and put back; if it is a lock, give it `role: scratch`"
    ]


def test_a_run_that_nothing_recorded_is_listed(cases):
    assert "no launch was recorded" in gaps(cases["no_recorder"])


def test_the_level_basic_makes_no_trace(project):
    cases = cases_of(project, "-k", "700 or too_often", "--spec-level=basic", target="interpreter")
    assert [gaps(case) for case in cases.values()] == ["", "", ""]
