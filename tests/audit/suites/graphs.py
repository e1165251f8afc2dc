"""Launches in a CUDA graph. Each `wrong` test fails under the audit, and each other one passes."""

import gc

import kernels
import pytest
import torch
import triton
import triton.language as tl
from kernels import DEVICE, tuned

variants = pytest.mark.parametrize("extra", [pytest.param(0, id="right"), pytest.param(1, id="wrong")])


@triton.jit
def take_a_slot(counter, slots):
    tl.store(slots + tl.atomic_add(counter, 1), 1.0)


@triton.jit
def fill(x, count, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + i, 1.0, mask=i < count)


@variants
def test_not_warmed_up(extra):
    source, target = torch.ones(40, device=DEVICE), torch.zeros(40, device=DEVICE)
    kernels.copy[(1,)](source, target, 39, 39)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        kernels.copy[(1,)](source, target, 40 + extra, 40)
    assert target[39] == 0
    graph.replay()
    assert target.eq(1).all()


@variants
def test_index_that_the_graph_computes(extra):
    """At the capture the counter holds rubbish, and after the replay it points past the slots."""
    start, slots = torch.zeros(1, dtype=torch.int32, device=DEVICE), torch.zeros(8, device=DEVICE)
    take_a_slot[(1,)](start.clone(), slots)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        counter = start + extra
        take_a_slot[(4,)](counter, slots[:4])
    graph.replay()
    graph.replay()
    assert counter.item() == 4 + extra


def test_grid_whose_variable_changes():
    x, count = torch.zeros(64, device=DEVICE), 32
    kernel = tuned(16, 32, restore_value=["x"])(kernels.increment)

    def grid(meta):
        return (count // meta["BLOCK"],)

    kernel[grid](x)
    count = 64
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        kernel[grid](x)
    count = 128
    graph.replay()
    assert x.tolist() == [2] * 32 + [1] * 32


def test_warmed_up():
    counter, slots = torch.zeros(1, dtype=torch.int32, device=DEVICE), torch.zeros(9, device=DEVICE)
    take_a_slot[(3,)](counter, slots)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        take_a_slot[(3,)](counter, slots)
    graph.replay()
    assert slots.sum() == 6


def test_too_large_to_keep():
    cache = torch.empty(2**29, device=DEVICE)
    fill[(1,)](cache[:16], 16, 16)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        fill[(2,)](cache[:32], 32, 16)
    graph.replay()
    assert cache[:32].eq(1).all()


def test_no_copy_waits_for_the_collector():
    """Inductor's own graphs refuse a pool that holds memory which they do not know of."""

    def tensors():
        return sum(type(each) is torch.Tensor for each in gc.get_objects())

    x = torch.zeros(48, device=DEVICE)
    fill[(2,)](x, 32, 16)
    gc.collect()
    gc.disable()
    try:
        before = tensors()
        fill[(3,)](x, 48, 16)
        assert tensors() == before
    finally:
        gc.enable()
