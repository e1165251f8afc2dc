"""Compares an integer or boolean output with its reference."""

import math

import torch

from specrun.compare.mismatch import Comparison, mismatch
from specrun.compare.tolerance import RELATIVE, Tolerance
from specrun.compare.weakness import MOST
from specrun.model.outcome import Kind, Measurement
from specrun.tensors.convert import bits_of

NEARLY_WHOLE = 0.01  # the most by which rounding may have moved a float reference off a whole number


def compare_integers(
    name: str,
    got: torch.Tensor,
    reference: torch.Tensor,
    tolerance: Tolerance,
    may_truncate: bool,
    among: torch.Tensor | None,
    may_accept_zeros: bool,
) -> Comparison:
    is_boolean = got.dtype == torch.bool
    atol = 0.0 if is_boolean else tolerance.atol or 0.0
    reference = reference.expand(got.shape)
    want = reference.to(got.dtype)
    error = _distance(got, want)
    if reference.is_floating_point() and not is_boolean:
        is_truncated = (error == 0) & reference.double().isfinite()
        error, want = _distance_from_floats(got, reference), reference
        if may_truncate:
            error = error.masked_fill(is_truncated, 0)
    wrong, allowed = error > atol, tolerance.allowed_mismatches(got.numel())
    largest = float(error.nan_to_num(0, 0).max())
    measurement = Measurement(name, largest, largest / atol if atol else math.inf if wrong.any() else 0.0)
    if int(wrong.sum()) <= allowed:
        cap = tolerance.max_mismatched_error
        # No integer is right for NaN or infinity, whatever the ratio.
        wrong &= error.isinf() if cap is None else error > cap
    if wrong.any():
        details = (_rule_in_words(is_boolean, atol, allowed, tolerance),)
        return Comparison(mismatch(Kind.VALUES, name, "wrong", wrong, got, want, details, among=among), measurement)
    sizes = want.double().abs()
    if (allowed or atol) and not may_accept_zeros and _zeros_would_pass(sizes, atol, allowed, tolerance):
        # An element of 1 may be a tie that went the other way, but not nearly all of them.
        lost = (got.double() == 0) & (sizes >= 1)
        if lost.any() and int(lost.sum()) > MOST * int((sizes >= 1).sum()):
            details = (f"tolerance: {tolerance} would accept zeros, which no tolerance may",)
            return Comparison(mismatch(Kind.VALUES, name, "zero", lost, got, want, details, among=among), measurement)
    return Comparison(None, measurement)


def has_fractions(reference: torch.Tensor) -> bool:
    """Beyond what rounding explains."""
    exact = reference.double()
    return bool((exact.isfinite() & ~_is_whole(exact, reference.dtype)).any())


def _is_whole(exact: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    slack = (RELATIVE.get(dtype, 0.0) * exact.abs().clamp_min(1)).clamp_max(NEARLY_WHOLE)
    return (exact - exact.round()).abs() <= slack


def _distance(got: torch.Tensor, want: torch.Tensor) -> torch.Tensor:
    if got.dtype == torch.bool:
        return ((bits_of(got) != 0) != want).double()
    rough = (got.double() - want.double()).abs()
    if got.dtype.itemsize < 8:
        return rough
    # float64 loses the low bits, and the difference of the bits may wrap around; one of the two is right.
    return torch.where(rough < 2.0**60, (bits_of(got) - bits_of(want)).abs().double(), rough)


def _distance_from_floats(got: torch.Tensor, reference: torch.Tensor) -> torch.Tensor:
    exact = reference.double()
    nearest, is_whole = exact.round(), _is_whole(exact, reference.dtype)
    error = torch.where(is_whole, _distance(got, nearest.to(got.dtype)), (got.double() - exact).abs())
    return error.masked_fill(~exact.isfinite(), math.inf)


def _zeros_would_pass(size: torch.Tensor, atol: float, allowed: int, tolerance: Tolerance) -> bool:
    cap = tolerance.max_mismatched_error
    within_cap = cap is None or float(size.max()) <= max(cap, atol)
    return bool(size.any()) and int((size > atol).sum()) <= allowed and within_cap


def _rule_in_words(is_boolean: bool, atol: float, allowed: int, tolerance: Tolerance) -> str:
    rule = f"{'booleans' if is_boolean else 'integers'} must be {f'within atol={atol:g}' if atol else 'exact'}"
    if allowed:
        rule += f"; {allowed} may differ"
    if allowed and tolerance.max_mismatched_error is not None:
        rule += f", by at most {tolerance.max_mismatched_error:g}"
    return rule
