"""Green as written. Each `wrong` test fails at a neighbour of its parameters, and each has another way to compare."""

import dataclasses
from itertools import pairwise

import numpy as np
import pytest
import torch
from kernels import means, randn, scale, total

pytestmark = pytest.mark.parametrize("variant", ["right", "wrong"])


def assert_near(got, want):
    if ((got - want).abs() > 1e-4).sum().item():
        raise AssertionError("zu weit auseinander")


@pytest.mark.parametrize("shape", [pytest.param((2, 8), id="it's [a] $b::c é")])
def test_reads_past_the_end(variant, shape):
    x = randn(*shape)
    assert torch.allclose(scale(x, pad_to=16 if variant == "wrong" else 1), 2 * x)


@pytest.mark.parametrize("n", [50])
def test_has_one_program(variant, n):
    x = randn(n)
    assert_near(scale(x, most_programs=1 if variant == "wrong" else 99), 2 * x)


@pytest.mark.parametrize("factor", [1.0])
def test_ignores_a_factor(variant, factor):
    x = randn(20)
    got = scale(x, factor, ignores_factor=variant == "wrong")
    np.testing.assert_allclose(got.cpu().numpy(), x.cpu().numpy() * factor, rtol=1e-5)


@dataclasses.dataclass(frozen=True)
class Sizes:
    n: int


@pytest.fixture(scope="module")
def data(request):
    return randn(request.param.n)


@pytest.mark.parametrize("data", [Sizes(64)], indirect=True)
def test_drops_the_tail(variant, data, tmp_path, monkeypatch):
    assert not list(tmp_path.iterdir()) and not hasattr(torch, "patched")
    (tmp_path / "used").touch()
    monkeypatch.setattr(torch, "patched", True, raising=False)
    assert total(data, drops_the_tail=variant == "wrong").item() == pytest.approx(sum(data.tolist()), abs=1e-3)


@pytest.mark.parametrize("n, starts", [(12, [0, 5, 12])])
def test_divides_by_no_length(variant, n, starts):
    x = randn(n)
    want = torch.stack([x[a:b].sum() / max(b - a, 1) for a, b in pairwise(starts)])
    error = (means(x, starts, guarded=variant == "right") - want).abs().max()
    assert error < 1e-4


@pytest.mark.parametrize("dtype", [torch.float32])
def test_has_another_path_for_float16(variant, dtype):
    x = randn(20, dtype=dtype)
    torch.testing.assert_close(scale(x, 0.0 if variant == "wrong" and dtype == torch.float16 else 2.0), 2 * x)
