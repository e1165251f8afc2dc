"""A large case that a check has no memory for is an error, not a pass. The code stands in for a GPU that refuses."""

import json

import pytest
import torch

import specrun

SPEC = """
specrun: 1
defaults:
  setup: |
    from specrun.subjects.executor import subject

    subject.MUCH_MEMORY = 1024

    @triton.jit
    def third(x, out):
        i = tl.program_id(0) * 64 + tl.arange(0, 64)
        tl.store(out + i, tl.load(x + i) / 3)

    def divided(x):
        third[(len(x) // 64,)](x, out := torch.empty_like(x))
        return out

    def refused(x, is_refused):
        if is_refused:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 12.00 GiB")
        return x
  matrix: {n: [64, 1024]}
  tensors: {x: {shape: [n]}}
  call: divided(x)
  expect: {result: x / 3}
tests:
  - name: ample
  - name: probe
    call: divided(refused(x, (x > 0).all()))
  - name: waived
    call: divided(refused(x, (x > 0).all()))
    waive: {check: one-sign, reason: it does not fit}
  - name: reference
    expect: {result: "refused(x, x.abs().max() > 50) / 3"}
  - name: wider
    dtypes: [float16]
    call: divided(refused(x, x.cpu().numpy().itemsize > 2))
    expect: {result: x / 3 + x * 0.0004}
  - name: wrong
    call: divided(refused(x, (x > 0).all()))
    expect: {result: x / 4}
"""

TRACED = """
specrun: 1
tests:
  - name: racing
    setup: |
      from specrun.backends.triton.trace import launch
      from specrun.subjects.executor import subject

      def make(*_):
          raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 12.00 GiB")

      subject.MUCH_MEMORY, launch.TracedLaunch.make = 64, make
    kernel: |
      @triton.jit
      def mark(out):
          tl.store(out + tl.arange(0, 64), tl.program_id(0) + 1)
    tensors: {out: {shape: [64], dtype: int32, role: out}}
    grid: [2]
    assert: out > 0
"""


def cases_of(project, text, target):
    project.write("specs/cases.yaml", text)
    project.pytest("specs", "--spec-json=report.json", target=target)
    cases = json.loads((project.folder / "report.json").read_text())["cases"]
    return {case["id"].partition("::")[2]: case for case in cases}


@pytest.fixture(scope="module")
def cases(shared_project):
    return cases_of(shared_project, SPEC, "interpreter")


@pytest.mark.parametrize(
    ("name", "check"),
    [("probe[1024]", "one-sign"), ("reference[1024]", "large-values"), ("wider[float16-1024]", "logic")],
)
def test_the_error_names_the_check_and_the_size(cases, name, check):
    [finding] = cases[name]["findings"]
    assert (cases[name]["verdict"], finding["check"], finding["code"]) == ("error", check, "too-large")
    assert "12.00 GiB" in finding["details"][0]


@pytest.mark.parametrize("name", ["ample[1024]", "waived[1024]"])
def test_a_case_whose_checks_all_fit_passes(cases, name):
    assert (cases[name]["verdict"], cases[name]["unchecked"]) == ("passed", [])


def test_a_small_case_is_not_called_too_large(cases):
    case = cases["probe[64]"]
    assert (case["verdict"], case["unchecked"]) == ("passed", ["one-sign: memory is short"])


def test_a_wrong_kernel_still_fails(cases):
    assert (cases["wrong[1024]"]["verdict"], cases["wrong[1024]"]["findings"][0]["check"]) == ("failed", "values")


def test_a_race_does_not_pass_for_lack_of_room_to_trace_it(project):
    case = cases_of(project, TRACED, "emulated")["racing"]
    assert (case["verdict"], case["findings"][0]["code"]) == ("error", "too-large")


def test_a_race_does_not_pass_in_a_kernel_that_is_too_long_to_trace(project):
    spec = TRACED.replace("TracedLaunch.make = 64, make", "MOST_SITES = 64, 0")
    case = cases_of(project, spec, "emulated")["racing"]
    assert (case["verdict"], case["findings"][0]["code"]) == ("error", "trace-too-long")


def test_a_reference_without_room_for_64_bits_does_not_go_on_without_them():
    def reference(x):
        if x.dtype == torch.float64:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 12.00 GiB")
        return -x

    with pytest.raises(RuntimeError, match=r"(?s)12\.00 GiB.*smaller size"):
        specrun.check(torch.neg, reference, torch.ones(4))
