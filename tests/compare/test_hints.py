"""A wider tolerance is offered only for a small error without a pattern, and no cause is claimed."""

import re

import pytest
import torch

from specrun import assert_close

GENERATOR = torch.Generator().manual_seed(0)
WANT, NOISE = (torch.randn(512, generator=GENERATOR, dtype=torch.float64) for _ in range(2))


def hint(actual, expected, **tolerance):
    with pytest.raises(AssertionError) as raised:
        assert_close(actual, expected, **tolerance)
    assert "rounding" not in str(raised.value)
    return ["", *re.findall(r"hint: +(.*)", str(raised.value))][-1]


@pytest.mark.parametrize("scale", [1e-3, 1, 1e4])
def test_noise_gets_a_tolerance_that_passes_and_is_tight(scale):
    want = WANT * scale
    got = (want + 2e-5 * scale * NOISE).float()
    rtol, atol = map(float, re.search(r"would pass with rtol=(\S+) atol=([^,]+)", hint(got, want)).groups())
    assert rtol < 1e-4
    assert_close(got, want, rtol=rtol, atol=atol)
    assert "would pass with" in hint(got, want, rtol=rtol / 2, atol=atol / 2)


def test_the_last_bit_gets_one_ulp():
    got = WANT.half()
    got[3] = got[3].nextafter(got[3] * 2)
    assert hint(got, WANT, exact=True).endswith("or ulp=1")


def test_noise_gets_an_rms_that_passes():
    got = (WANT + 2e-5 * NOISE).float()
    assert_close(got, WANT, rms=float(hint(got, WANT, rms=1e-6).rpartition("rms=")[2]))


@pytest.mark.parametrize(
    ("got", "why"),
    [
        (WANT + 0.3 * NOISE, ""),
        (WANT.roll(1), ""),
        (WANT * 1.00005, "the output is off by a common factor or offset"),
        (WANT + 5e-5, "the output is off by a common factor or offset"),
        (WANT + 3e-4 * (torch.arange(512) >= 509), "most elements are far more exact than the wrong ones"),
    ],
)
@pytest.mark.parametrize("tolerance", [{}, {"rms": 1e-6}])
def test_any_other_error_gets_no_tolerance(got, why, tolerance):
    assert hint(got.float(), WANT, **tolerance) == why
