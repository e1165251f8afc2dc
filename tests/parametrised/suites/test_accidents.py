"""Green as written. At a size of 1 each ends its process, or never ends."""

import ctypes
import time

import pytest
import torch
from kernels import randn, scale


@pytest.mark.parametrize("variant", ["refused", "wrong"])
@pytest.mark.parametrize("n", [8])
def test_crashes(n, variant):
    x = randn(n)
    got = scale(x)
    if n == 1 and got.any():
        ctypes.string_at(0)
    if n == 1 and variant == "refused":
        raise ValueError("too short")
    torch.testing.assert_close(got, 2 * x)


@pytest.mark.parametrize("n", [8])
def test_hangs(n):
    x = randn(n)
    got = scale(x)
    time.sleep(600 * (n == 1))
    torch.testing.assert_close(got, 2 * x)
