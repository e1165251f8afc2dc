"""The interpreter's bfloat16 and float8, against torch's and against exact fractions."""

from fractions import Fraction

import numpy as np
import pytest
import torch
import triton.language as tl
from triton.runtime.interpreter import TensorHandle

from specrun.backends.triton.narrow.formats import narrowed, numbers

FORMATS = [(tl.bfloat16, torch.bfloat16), (tl.float8e4nv, torch.float8_e4m3fn), (tl.float8e5, torch.float8_e5m2)]
each_format = pytest.mark.parametrize(("dtype", "in_torch"), FORMATS, ids=str)


@pytest.fixture(autouse=True)
def silent_as_in_a_launch():
    with np.errstate(all="ignore"):
        yield


def assert_same(got, want):
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(want[want == 0]))


@each_format
def test_each_bit_pattern_has_its_value(dtype, in_torch):
    bits = np.arange(256**in_torch.itemsize).astype(f"u{in_torch.itemsize}")
    assert_same(numbers(TensorHandle(bits, dtype)), torch.from_numpy(bits).view(in_torch).float().numpy())


@each_format
def test_a_float32_rounds_as_in_torch_and_float8_saturates(dtype, in_torch):
    lower_halves = np.array([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF], np.uint32)
    values = (np.arange(2**16, dtype=np.uint32)[:, None] << 16 | lower_halves).view(np.float32)
    limit = np.inf if in_torch == torch.bfloat16 else torch.finfo(in_torch).max
    want = torch.from_numpy(values).clamp(-limit, limit).to(in_torch).float().numpy()
    assert_same(numbers(narrowed(values, dtype)), want)


def nearest_with_8_bits(number):
    unit = Fraction(2) ** (abs(int(number)).bit_length() - 8)
    return float(round(Fraction(number) / unit) * unit)  # Python takes a tie to the even one too


@pytest.mark.parametrize(("kind", "top"), [("int32", 30), ("int64", 62), ("uint64", 63), ("float64", 52)])
def test_a_wide_number_is_rounded_once(kind, top):
    ties = [step << (power - 8) for power in range(9, top + 1) for step in (257, 259, 511)]
    signs = (1,) if kind == "uint64" else (1, -1)
    values = [sign * (tie + nudge) for tie in ties for nudge in (-1, 0, 1) for sign in signs]
    assert numbers(narrowed(np.array(values, kind), tl.bfloat16)).tolist() == [nearest_with_8_bits(x) for x in values]


def test_a_float64_beyond_the_range_of_float32_becomes_infinite_or_zero():
    got = numbers(narrowed(np.array([1e300, -1e300, 1e-300, -1e-300, np.inf, np.nan]), tl.bfloat16))
    assert_same(got, np.array([np.inf, -np.inf, 0.0, -0.0, np.inf, np.nan], np.float32))
