"""Launches under `torch.compile`. Each `wrong` test fails under the audit, and each other one passes."""

import pytest
import torch
import triton
import triton.language as tl
from kernels import DEVICE

variants = pytest.mark.parametrize("extra", [pytest.param(0, id="right"), pytest.param(1, id="wrong")])


@triton.jit
def put(x, out, far):
    i = tl.arange(0, 32)
    tl.store(out + i + far.to(tl.int64) * 2**20, tl.load(x + i))


@triton.autotune([triton.Config({"BLOCK": 16}), triton.Config({"BLOCK": 32})], key=[])
@triton.jit
def first_half(x, out, loaded, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, mask=i < loaded), mask=i < 16)


def compiled(function):
    return torch.compile(function, fullgraph=True, dynamic=False)


@pytest.mark.parametrize("far", [pytest.param(2**20, id="wrong"), pytest.param(0, id="right")])
def test_wild_store(far):
    """The right one comes second, and needs a GPU that has not faulted."""

    def copied(x):
        out = torch.zeros_like(x)
        put[(1,)](x, out, far)
        return out

    assert compiled(copied)(torch.ones(32, device=DEVICE)).sum() == (0 if far else 32)


@variants
def test_later_config(extra):
    def copied(x):
        out = torch.empty_like(x)
        first_half[(1,)](x, out, 16 + extra)
        return out

    assert compiled(copied)(torch.ones(16, device=DEVICE)).eq(1).all()


def test_generated_kernel_reaches_beyond_a_view():
    """Rightly so: `as_strided` says which elements of the storage are meant."""
    x = torch.arange(12.0, device=DEVICE)
    assert compiled(lambda y: y.as_strided((6,), (2,)) + 1)(x[:3]).tolist() == [1, 3, 5, 7, 9, 11]


def test_generated_kernel_in_a_graph():
    x, doubled = torch.ones(8, device=DEVICE), compiled(lambda y: 2 * y)
    doubled(x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        out = doubled(x)
    x.fill_(3)
    graph.replay()
    assert out.eq(6).all()


def test_another_torch(monkeypatch):
    x, tripled = torch.ones(8, device=DEVICE), compiled(lambda y: 3 * y)
    tripled(x)
    monkeypatch.delattr("torch._inductor.runtime.triton_heuristics.GridExpr")
    assert tripled(x).eq(3).all()
