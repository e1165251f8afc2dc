import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from specrun import WeakCheck, assert_close
from specrun.compare import errors

NAN, INF = math.nan, math.inf
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.float8_e4m3fn, torch.float8_e5m2]


def message(actual, expected, **tolerance):
    with pytest.raises(AssertionError) as raised:
        assert_close(actual, expected, **tolerance)
    return str(raised.value)


@pytest.mark.parametrize(
    ("got", "want", "said"),
    [
        (NAN, 1.0, "is NaN"),
        (1.0, NAN, "is finite where nan is right"),
        (INF, 1.0, "is infinite"),
        (INF, -INF, "is infinite"),
        (NAN, INF, "is NaN"),
        (3e38, -INF, "is finite where -inf is right"),
    ],
)
@pytest.mark.parametrize("tolerance", [{}, {"rtol": 1e9, "atol": 1e9}, {"rms": 1e9}, {"ulp": 1e9}])
def test_no_tolerance_or_ratio_lets_a_special_value_pass(got, want, said, tolerance):
    actual, expected = torch.ones(100), torch.ones(100)
    actual[7], expected[7] = got, want
    assert f"1 of 100 elements {said}, at [7]" in message(actual, expected, max_mismatched_ratio=1, **tolerance)


def test_special_values_match_by_position_and_zeros_by_sign_only_when_exact():
    values = torch.tensor([NAN, INF, -INF, 0.0])
    assert_close(values, [NAN, INF, -INF, -0.0])
    assert "zero of the wrong sign" in message(values, [NAN, INF, -INF, -0.0], exact=True)


@pytest.mark.filterwarnings("ignore:the tolerance would accept zeros")
@pytest.mark.parametrize("tolerance", [{"rtol": 1e-2, "atol": 1e-2}, {"rms": 2}, {"max_mismatched_ratio": 1}])
def test_no_tolerance_lets_zeros_pass(tolerance):
    want = torch.randn(8192, generator=torch.Generator().manual_seed(0)).softmax(0)
    assert_close(want * 1.00001, want, **tolerance)
    assert "would accept zeros" in message(want * 0, want, **tolerance)


def test_nor_for_integers():
    assert_close(torch.tensor([1, 0, 0, 1]), [1, 1, 0, 1], atol=1)
    assert "3 of 4 elements are zero" in message(torch.zeros(4, dtype=torch.int8), [1, 1, 0, 1], atol=1)


@pytest.mark.filterwarnings("ignore:the tolerance would accept zeros")
def test_a_reference_that_is_a_rounded_zero_may_be_met_exactly():
    assert_close(torch.zeros(64), 1e-8 * torch.randn(64, generator=torch.Generator().manual_seed(0)), atol=1e-5)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float8_e4m3fn])
def test_errors_that_all_lean_one_way_fail_though_each_is_within_a_step(dtype):
    want = 1 + 100 * torch.rand(1024, generator=torch.Generator().manual_seed(0))
    cut = want.view(torch.int32) & -int(2**23 * torch.finfo(dtype).eps)
    assert_close(want.to(dtype), want)
    assert "rounded toward zero, not to the nearest" in message(cut.view(torch.float32).to(dtype), want)


@pytest.mark.parametrize("factor", [1 + step * 2.0**-11 for step in range(1, 9)])
def test_a_factor_that_was_rounded_to_16_bits_is_not_taken_for_a_truncation(factor):
    want = torch.randn(1024, generator=torch.Generator().manual_seed(0))
    assert_close((want / factor).bfloat16(), want)
    assert_close((want / factor).bfloat16(), want.bfloat16())


def test_the_ratio_is_rounded_down():
    actual = (torch.arange(100) < 29).float()
    assert_close(actual, 0, atol=0.1, max_mismatched_ratio=0.29)
    assert "which lets 28 differ" in message(actual, 0, atol=0.1, max_mismatched_ratio=0.289)


@pytest.mark.filterwarnings("ignore:the tolerance would accept zeros")
@settings(derandomize=True, max_examples=200, deadline=None)
@given(*[st.floats(-100, 100)] * 2, *[st.sampled_from([0, 1e-3, 0.1, 1, 10])] * 2)
def test_rtol_and_atol_mean_what_they_mean_in_torch(got, want, rtol, atol):
    actual, expected = torch.tensor([got], dtype=torch.float64), torch.tensor([want], dtype=torch.float64)
    if torch.isclose(actual, expected, rtol=rtol, atol=atol):
        assert_close(actual, expected, rtol=rtol, atol=atol)
    else:
        assert "is wrong" in message(actual, expected, rtol=rtol, atol=atol)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("scale", [1, 2**-6])
def test_the_default_accepts_rounding_and_refuses_zeros_at_any_scale(dtype, scale):
    expected = torch.randn(256, generator=torch.Generator().manual_seed(0), dtype=torch.float64) * scale
    assert_close(expected.to(dtype, copy=True), expected)
    assert "every element is zero" in message(torch.zeros(256).to(dtype), expected)


@pytest.mark.parametrize("size", [1e300, 1e-300])
def test_the_ends_of_float64_overflow_no_bound(size):
    expected = torch.tensor([size, 2 * size], dtype=torch.float64)
    assert "are wrong" in message(expected * 1.001, expected)
    assert "RMS error is 0.001" in message(expected * 1.001, expected, rms=1e-4)


def test_overflow_by_a_rounding_error_is_accepted_by_default_alone():
    infinite = torch.tensor([INF], dtype=torch.float16)
    assert_close(infinite, [65510.0])
    assert "infinite" in message(infinite, [60000.0])
    assert "infinite" in message(infinite, [65510.0], rtol=0.1)


def test_the_reference_is_rounded_once():
    just_above_a_tie = 1 + 2.0**-11 + 2.0**-40
    assert_close(torch.tensor(1 + 2.0**-10, dtype=torch.float16), just_above_a_tie, exact=True)


def test_integers_are_exact_to_the_last_bit():
    assert_close(np.array([2**64 - 1, 1], np.uint64), [2**64 - 1, 1])
    assert "integers must be exact" in message(torch.tensor([2**62]), [2**62 + 1], rtol=0.5)
    assert "is wrong" in message(torch.tensor([-(2**63)]), [NAN])


def test_only_a_scalar_broadcasts():
    assert_close(torch.ones(2, 3), 1)
    assert message(torch.ones(2, 3), torch.ones(3)) == "actual: has shape [2, 3], but its reference has [3]"


def test_both_parts_of_a_complex_number_count():
    assert "is wrong" in message(torch.tensor([1 + 1j]), torch.tensor([1 + 2j]))


def test_an_error_in_any_piece_of_a_large_tensor_counts(monkeypatch):
    monkeypatch.setattr(errors, "PIECE", 16)
    actual = torch.ones(100)
    actual[50] = 2
    assert "1 of 100 elements is wrong, at [50]" in message(actual, 1)


def test_an_error_like_tf32_is_named():
    a = torch.randn(32, 32, generator=torch.Generator().manual_seed(0))
    cut = (a.view(torch.int32) & ~0x1FFF).view(torch.float32)
    assert "looks like TF32" in message(cut @ cut, a.double() @ a.double())
    assert "TF32" not in message(a @ a.T, a.double() @ a.double())


@pytest.mark.parametrize(
    "tolerance", [{"rtol": -1}, {"atol": NAN}, {"atol": INF}, {"max_mismatched_ratio": 5}, {"exact": True, "ulp": 1}]
)
def test_a_meaningless_tolerance_is_refused(tolerance):
    with pytest.raises(ValueError, match=next(iter(tolerance))):
        assert_close(torch.ones(1), 1, **tolerance)


@pytest.mark.parametrize(
    ("where", "said"),
    [
        (np.s_[2], "all in one row: [2, 0:16]"),
        (np.s_[6:], "all in the tail: the last 32, from [6, 0]"),
        (np.s_[:, 13:], "all in the tail of each row: [0:8, 13:16]"),
        (np.s_[:, 4], "all in one column: [0:8, 4]"),
        (np.s_[2:4, 4:8], "all in one block: [2:4, 4:8]"),
        (np.s_[::3, ::5], "scattered"),
    ],
)
def test_the_report_says_where_the_wrong_elements_lie(where, said):
    actual = torch.ones(8, 16)
    actual[where] = 2
    assert message(actual, 1).splitlines()[0].endswith(f"are wrong, {said}")


def test_a_fraction_is_not_cut_off_to_fit_an_integer():
    assert "is wrong" in message(1, 1.9)
    x = torch.arange(0, 40, 2)
    assert "20 of 20 elements are wrong" in message(x // 2, x / 2 + 0.4)
    assert_close(x // 2, x / 2)
    assert_close(3, 0.1 * 30 - 1e-15)


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8, torch.int64, torch.uint64])
def test_atol_holds_for_integers(dtype):
    want = torch.tensor([0, 5, 100])
    assert_close(torch.tensor([1, 4, 100]).to(dtype), want, atol=1)
    assert_close(torch.tensor([0, 6, 100]).to(dtype), want + 0.5, atol=0.5)
    assert "integers must be within atol=1" in message(torch.tensor([2, 4, 100]).to(dtype), want, atol=1)


def test_atol_sees_the_last_bit_of_an_integer_and_does_not_wrap_around():
    assert_close(torch.tensor([2**62 + 1]), [2**62], atol=1)
    assert "is wrong" in message(torch.tensor([2**62 + 2]), [2**62], atol=1)
    assert "is wrong" in message(torch.tensor([2**63 - 1]), [-(2**63)], atol=1)
    assert "booleans must be exact" in message(torch.tensor([False]), [True], atol=1)


@pytest.mark.parametrize("dtype", [torch.int32, torch.float32])
def test_outliers_may_be_capped(dtype):
    want = torch.arange(100, 200).to(dtype)
    near, far = want.clone(), want.clone()
    near[7] += 1
    far[[7, 9]] += torch.tensor([1, 50]).to(dtype)
    assert_close(far, want, max_mismatched_ratio=0.02)
    assert_close(near, want, max_mismatched_ratio=0.02, max_mismatched_error=1)
    assert "1 of 100 elements is wrong, at [9]" in message(far, want, max_mismatched_ratio=0.02, max_mismatched_error=1)


def test_each_part_of_a_tuple_or_a_mapping_keeps_its_dtype():
    half, count = torch.tensor([1.0], dtype=torch.float16), torch.tensor([2049])
    assert_close((half, count), ([1.0001], [2049]))
    assert message((half, count), (half + 0, count - 1)).startswith("actual[1]: its one element is wrong")
    assert message({"n": count}, {"n": [2048]}).startswith("actual['n']: its one element is wrong")
    assert "1 of 2 elements is wrong" in message(torch.tensor([[1], [2048]]), (half, count))
    assert message((half, count), [half]) == "actual: has 2 parts, but its reference has 1"


MASKED = torch.cat([torch.linspace(1, 2, 100), torch.full((28,), -1e9)])
SAME = torch.ones(3)


@pytest.mark.parametrize(
    ("actual", "expected", "tolerance", "said"),
    [
        (torch.full((4,), 1e-3), 1e-3, {"atol": 0.1}, "the tolerance would accept zeros"),
        (torch.tensor([NAN]), [NAN], {}, "has no finite value"),
        ((SAME, torch.ones(2)), (SAME, 1), {}, "the same memory"),
        (MASKED, MASKED.double(), {"rms": 1e-6}, "would accept zeros for 100 of its 128 elements"),
        ((MASKED / 1000).bfloat16() / 10, MASKED.double() / 10_000, {}, "would accept zeros for 100 of its 128"),
    ],
)
def test_a_comparison_that_proves_little_warns(actual, expected, tolerance, said):
    with pytest.warns(WeakCheck, match=said) as caught:
        assert_close(actual, expected, **tolerance)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("actual", "expected", "said"),
    [
        (torch.ones(0), 1.0, "is empty, but its reference is a scalar"),
        (None, None, "both None"),
        ((None, None), (None, None), "both None"),
        ({}, {}, "has no parts"),
        (SAME, SAME, "the same memory"),
        ((SAME, None), (SAME[:], None), "the same memory"),
    ],
)
def test_a_comparison_of_nothing_fails(actual, expected, said):
    with pytest.raises(AssertionError, match=said):
        assert_close(actual, expected)


def test_what_is_absent_or_empty_on_both_sides_passes_beside_a_comparison(recwarn):
    assert_close((torch.ones(2), None), (1, None))
    assert_close(torch.ones(0), torch.ones(0))
    assert not recwarn.list


@pytest.mark.parametrize("tolerance", [{}, {"rms": 0.02}, {"rms": 1e-6, "rtol": 1e-6}])
@pytest.mark.parametrize("scale", [1e-4, 1, 1e6])
def test_an_ordinary_comparison_does_not_warn(tolerance, scale, recwarn):
    values = torch.randn(4096, generator=torch.Generator().manual_seed(0)) * scale
    assert_close(values, values.double(), **tolerance)
    assert_close(MASKED, MASKED.double(), rtol=1e-6)
    assert not recwarn.list
