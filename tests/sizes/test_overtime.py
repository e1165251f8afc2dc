"""A case that is too slow for its probes gets them all the same. Its clock is put forward, so no test waits."""

import pytest

SPEC = """
specrun: 1
defaults:
  matrix: {variant: [right, wrong]}
  setup: |
    import time
    from specrun.subjects.executor import subject

    skipped = vars(subject).setdefault("skipped_seconds", [])
    subject.on_the_clock = lambda: time.monotonic() + sum(skipped)

    @triton.jit
    def softmax_kernel(x, out, ROWS: tl.constexpr):
        i = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None] * 8 + tl.arange(0, 8)
        v = tl.load(x + i)
        e = tl.exp(v{{ " - tl.max(v, 1, keep_dims=True)" if variant == "right" else "" }})
        tl.store(out + i, e / tl.sum(e, 1, keep_dims=True))

    def softmax(x, rows):
        skipped.append(80 if len(x) == 32 else 0)
        softmax_kernel[(triton.cdiv(len(x), rows),)](x, out := torch.empty_like(x), rows)
        return out
  expect: {result: x.softmax(1)}
tests:
  - name: smaller
    matrix: {M: [32]}
    tensors: {x: {shape: [M, 8]}}
    call: softmax(x, 4)
  - name: smaller_is_invalid
    matrix: {M: [32]}
    tensors: {x: {shape: [M, 8]}}
    call: softmax(x, 32)
  - name: smaller_has_a_waiver
    matrix: {M: [32]}
    tensors: {x: {shape: [M, 8]}}
    call: softmax(x, 4)
    waive: {check: large-values, when: M < 32, reason: not needed}
  - name: no_axis
    tensors: {x: {shape: [32, 8]}}
    call: softmax(x, 32)
"""
FUNCTION = """
import time, torch, triton, triton.language as tl, specrun
from specrun.subjects.executor import subject

skipped = []
subject.on_the_clock = lambda: time.monotonic() + sum(skipped)

@triton.jit
def softmax_kernel(x, out):
    v = tl.load(x + tl.arange(0, 8))
    e = tl.exp(v - SHIFT)
    tl.store(out + tl.arange(0, 8), e / tl.sum(e))

def softmax(x):
    skipped.append(80)
    softmax_kernel[(1,)](x, out := torch.empty_like(x))
    return out

def test_softmax():
    specrun.check(softmax, lambda x: x.softmax(0), torch.linspace(-1, 1, 8))
"""
SMALLER = "; at M=4, as the listed size is too slow to probe"


@pytest.fixture(scope="module")
def run(shared_project):
    shared_project.write("specs/slow.yaml", SPEC)
    return shared_project.pytest("specs", "-v")


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("smaller[{}-32]", SMALLER),
        ("smaller_is_invalid[{}-32]", ""),
        ("smaller_has_a_waiver[{}-32]", ""),
        ("no_axis[{}]", ""),
    ],
)
def test_a_probe_catches_the_wrong_kernel_and_passes_the_right_one(run, name, ending):
    assert run[name.format("wrong")].headline.endswith(f"with large values in x{ending}"), run.output
    assert run[name.format("right")].status == "passed", run.output


@pytest.mark.parametrize("is_right", [True, False])
def test_a_slow_function_gets_its_probes_too(project, is_right):
    project.write("test_slow.py", FUNCTION.replace("SHIFT", "tl.max(v)" if is_right else "0"))
    case = (result := project.pytest("test_slow.py"))["test_softmax"]
    assert case.status == "passed" if is_right else "with large values in x" in case.text, result.output
    assert "of its timeout" not in result.output


def test_the_summary_says_where_a_smaller_size_stood_in(run):
    assert "not checked in 1 case: probes at the listed size" in run.output
    assert "timeout" not in run.output
