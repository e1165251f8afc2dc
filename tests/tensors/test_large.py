"""The values of large tensors: how they are distributed, and that they do not depend on where or how they are made."""

import math

import pytest
import torch
from projects import RUNNING_TARGETS, needs_gpu

from specrun.tensors import large
from specrun.tensors.guarded import HOST
from specrun.tensors.probed import drawn
from specrun.tensors.values import Generators, fitted

SHAPE = (300, 1001)
COUNT = math.prod(SHAPE)
EXPRESSIONS = [
    ("typical()", torch.bfloat16),
    ("normal(3, 100)", torch.float64),
    ("uniform(lowest, highest)", torch.float32),
    ("torch.where(arange() // 1001 % 2 == 0, 0, normal() * uniform())", torch.float32),
    ("integers(-7, 1000)", torch.int32),
    ("typical()", torch.uint64),
    ("edges()", torch.float8_e4m3fn),
]


def generators(dtype=torch.float64, name="x", seed=0):
    return large.generators_for(name, SHAPE, dtype, seed, HOST)


def bytes_of(tensor):
    return tensor.cpu().contiguous().view(torch.uint8)


def test_a_small_tensor_keeps_the_values_that_numpy_gives_it():
    small = drawn("normal()", "x", (2**17,), torch.float64, 5, HOST)
    assert torch.equal(small, Generators("x", (2**17,), torch.float64, 5).normal())


@pytest.mark.parametrize(
    ("draw", "distribution"),
    [
        (lambda each: each.normal(2, 3), lambda values: torch.special.ndtr((values - 2) / 3)),
        (lambda each: each.uniform(-1, 7), lambda values: (values + 1) / 8),
        (lambda each: each.integers(-(2**40), 2**40), lambda values: values / 2**41 + 0.5),
        (lambda each: each.integers(0, 2**64).double(), lambda values: values / 2.0**64),
    ],
)
def test_the_values_follow_their_distribution_and_none_repeats(draw, distribution):
    values = draw(generators()).flatten().sort().values.double()
    distance = (distribution(values) - torch.linspace(0, 1, COUNT)).abs().max()
    assert distance < 2 / math.sqrt(COUNT)  # Kolmogorov's bound for one chance in a thousand
    assert values.diff().all()


def test_neighbours_and_other_draws_are_unrelated():
    first = generators()
    values = first.normal().flatten()
    others = [first.normal(), generators(name="y").normal(), generators(seed=1).normal()]
    others += [values.roll(shift) for shift in (1, 2, 16, 1024)]
    assert all(abs(values.dot(each.flatten())) < 4 * math.sqrt(COUNT) for each in others)


@pytest.mark.parametrize(("low", "high"), [(0, 2), (-3, 4), (2**63 - 2, 2**63 + 3), (2**64 - 4, 2**64)])
def test_integers_take_each_value_of_their_range_about_as_often(low, high):
    values = generators(torch.uint64).integers(low, high).flatten().tolist()
    assert set(values) == set(range(low, high))
    assert values.count(low) == pytest.approx(COUNT / (high - low), rel=0.03)


def test_typical_integers_are_mostly_small_and_have_every_edge():
    values = generators(torch.int32).typical()
    assert {-(2**31), -(2**31) + 1, 2**31 - 2, 2**31 - 1} == set(values[values.abs() > 100].tolist())
    assert (values.abs() > 100).double().mean() == pytest.approx(4 / 7 / 8, rel=0.05)


def test_a_parameter_may_differ_by_row():
    rows = torch.arange(1, 301)[:, None]
    assert torch.allclose(generators().normal(rows, 0.1).mean(1, keepdim=True), rows.double(), atol=0.02)
    assert torch.equal(generators().integers(0, rows // 10 + 1).amax(1, keepdim=True), rows // 10)


@pytest.mark.parametrize(("expression", "dtype"), EXPRESSIONS)
def test_a_probes_pieces_are_what_the_same_expression_gives_in_a_spec(expression, dtype, monkeypatch):
    whole = fitted(eval(expression, {"torch": torch, **generators(dtype).names()}), SHAPE, dtype)
    monkeypatch.setattr(large, "PIECE", 2**16 + 1)
    assert torch.equal(bytes_of(drawn(expression, "x", SHAPE, dtype, 0, HOST)), bytes_of(whole))


@needs_gpu
@pytest.mark.parametrize(("expression", "dtype"), EXPRESSIONS)
def test_the_gpu_makes_the_bits_that_the_host_does(expression, dtype):
    on_the_gpu, on_the_host = (
        drawn(expression, "x", SHAPE, dtype, 0, torch.device(each)) for each in ("cuda:0", "cpu")
    )
    assert on_the_gpu.is_cuda and torch.equal(bytes_of(on_the_gpu), bytes_of(on_the_host))


SPEC = """
specrun: 1
defaults:
  matrix: {variant: [right, wrong]}
  setup: |
    RAMP = torch.linspace(1, 2, 65536)
  kernel: |
    @triton.jit
    def add(x, w, out):
        i = tl.arange(0, 65536)
        at = tl.program_id(0) * 65536 + i
        tl.store(out + at, tl.load(x + at) + tl.load(w + i){{ " + (at == 150000)" if variant == "wrong" else "" }})
  tensors: {w: {shape: [65536]}, out: {shape: [3, 65536]}}
  grid: [3]
  expect: {out: x + w}
tests:
  - {name: drawn, tensors: {x: {shape: [3, 65536]}}}
  - {name: from_a_small_tensor, tensors: {x: {shape: [3, 65536], values: normal() * w}}}
  - {name: from_a_table_on_the_host, tensors: {x: {shape: [3, 65536], values: normal() * RAMP}}}
  - {name: through_numpy, tensors: {x: {shape: [3, 65536], values: "np.sort(normal().numpy())"}}}
  - {name: gives_a_small_tensor, tensors: {x: {shape: [3, 65536]}, w: {shape: [65536], values: x.sum(0) + normal()}}}
  - {name: reference_on_the_host, tensors: {x: {shape: [3, 65536]}}, expect: {out: x.numpy() + w.numpy()}}
"""


@pytest.mark.parametrize("target", RUNNING_TARGETS)
def test_values_and_references_may_mix_a_large_tensor_with_what_lies_on_the_host(project, target):
    project.write("specs/a.yaml", SPEC)
    result = project.pytest("specs", target=target)
    assert len(result.cases) == 12, result.output
    for name, case in result.cases.items():
        if name.endswith("[right]"):
            assert case.status == "passed", case.text
        else:
            assert case.headline.startswith("out: 1 of 196608 elements is wrong, at [2, 18928]"), case.text


@pytest.mark.parametrize("target", RUNNING_TARGETS)
def test_tensors_that_fit_only_without_their_copies_are_refused_with_the_size(project, target):
    project.write(
        "specs/a.yaml",
        """
        specrun: 1
        tests:
          - name: huge
            setup: |
              import os
              HOST = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
              MEMORY = torch.cuda.get_device_properties(0).total_memory if target == "cuda" else HOST
            tensors: {x: {shape: [MEMORY // 8], dtype: int8}}
            call: x
            expect: {result: x}
        """.replace("target ==", repr("cuda" if target == "gpu" else target) + " =="),
    )
    headline = project.pytest("specs", target=target)["huge"].headline
    assert "of int8: with their copies and a reference in 64 bits the tensors need at least" in headline


@needs_gpu
def test_values_that_fill_the_gpu_are_an_error_and_do_not_move_to_the_host(project):
    values = "normal().new_empty(2**40 if normal().is_cuda else 0).sum() + normal()"
    entry = f"  - {{name: greedy, tensors: {{x: {{shape: [3, 65536], values: '{values}'}}}}}}\n"
    project.write("specs/a.yaml", SPEC + entry)
    result = project.pytest("specs", "-k", "greedy and right", target="gpu")
    assert result["greedy[right]"].status != "passed", result.output
    assert "CUDA out of memory" in result["greedy[right]"].text
