"""Compares one output with its reference."""

import math
from collections.abc import Callable

import torch

from specrun.compare import pattern
from specrun.compare.errors import Errors, measure
from specrun.compare.hints import hint_on_the_whole, hints_for
from specrun.compare.integers import compare_integers
from specrun.compare.masks import selected
from specrun.compare.mismatch import Comparison, mismatch
from specrun.compare.tolerance import THROUGHOUT_ELEMENTS, THROUGHOUT_SHARE, Tolerance
from specrun.compare.weakness import weakness
from specrun.model.outcome import Finding, Kind, Measurement
from specrun.tensors.convert import name_of, rounded


def compare(
    name: str,
    got: torch.Tensor,
    reference: torch.Tensor,
    tolerance: Tolerance,
    sensitivity: Callable[[], torch.Tensor | None] = lambda: None,
    *,
    may_be_tf32: bool = True,
    may_truncate: bool = False,
    among: torch.Tensor | None = None,
) -> Comparison:
    """`sensitivity` only ever loosens the default bound, so it is asked for only after a mismatch without it.

    `may_truncate`: the code under test has floats that it may have cast to an integer output.
    `among`: a mask of the elements that count. The others have no part in the bound, nor in any share.
    """
    if reference.ndim and reference.shape != got.shape:
        message = f"{name}: has shape {list(got.shape)}, but its reference has {list(reference.shape)}"
        return Comparison(Finding(Kind.SHAPE, message, name))
    got, reference = got.detach(), reference.detach().to(got.device)
    if got.is_complex() or reference.is_complex():
        return _compare_complex(name, got, reference, tolerance)
    if among is not None:
        got, reference = selected(got, among), selected(reference, among)
    if not got.numel():
        return Comparison()
    if got.is_floating_point():
        return _compare_floats(name, got, reference, tolerance, sensitivity, may_be_tf32, among)
    return compare_integers(name, got, reference, tolerance, may_truncate, among)


def _compare_complex(name: str, got: torch.Tensor, reference: torch.Tensor, tolerance: Tolerance) -> Comparison:
    if not got.is_complex():
        return Comparison(Finding(Kind.DTYPE, f"{name}: is {name_of(got.dtype)}, but its reference is complex", name))
    parts = (got, reference.to(torch.complex128).expand(got.shape))
    got, reference = (torch.view_as_real(part.resolve_conj()) for part in parts)
    return compare(name, got, reference, tolerance)


def _compare_floats(
    name: str,
    got: torch.Tensor,
    reference: torch.Tensor,
    tolerance: Tolerance,
    sensitivity: Callable[[], torch.Tensor | None],
    may_be_tf32: bool,
    among: torch.Tensor | None,
) -> Comparison:
    want = rounded(reference, got.dtype).expand(got.shape)
    flat = (got.reshape(-1), want.reshape(-1), reference.expand(got.shape).reshape(-1))
    errors = measure(*flat, tolerance)
    allowed = tolerance.allowed_mismatches(got.numel())
    mismatches = errors.beyond_count > allowed or _used_throughout(errors, tolerance) > 1
    if tolerance.is_default and mismatches and (found := sensitivity()) is not None:
        found = found.to(got.device).expand(got.shape) if among is None else selected(found, among)
        errors = measure(*flat, tolerance, found.reshape(-1))
    as_a_whole = (
        _used_throughout(errors, tolerance) if tolerance.rms is None else _share(errors.relative_rms, tolerance.rms)
    )
    measurement = Measurement(name, errors.max_error, max(errors.bound_used, as_a_whole))
    if errors.special_count or errors.beyond_count > allowed or errors.past_cap_count:
        return Comparison(_float_finding(name, got, want, errors, tolerance, may_be_tf32, among), measurement)
    if as_a_whole > 1:
        return Comparison(_finding_on_the_whole(name, flat[0], flat[1], errors, tolerance), measurement)
    return Comparison(None, measurement, weakness(name, flat[1], errors, tolerance))


def _used_throughout(errors: Errors, tolerance: Tolerance) -> float:
    applies = (
        tolerance == Tolerance() and errors.scale.dtype.itemsize == 2 and errors.finite_count >= THROUGHOUT_ELEMENTS
    )
    return errors.typical_share / THROUGHOUT_SHARE if applies else 0.0


def _finding_on_the_whole(
    name: str, got: torch.Tensor, want: torch.Tensor, errors: Errors, tolerance: Tolerance
) -> Finding:
    size = f"the RMS error is {errors.relative_rms:.3g} of the reference's RMS"
    hints = (hint_on_the_whole(got, want, errors),)
    if tolerance.rms is not None:
        return Finding(Kind.VALUES, f"{name}: {size}, above rms={tolerance.rms}", name, hints=hints)
    detail = (
        f"errors use {errors.typical_share:.2f} of the default bound on average, and rounding under {THROUGHOUT_SHARE}"
    )
    return Finding(Kind.VALUES, f"{name}: is a little wrong throughout; {size}", name, details=(detail,), hints=hints)


def _float_finding(
    name: str,
    got: torch.Tensor,
    want: torch.Tensor,
    errors: Errors,
    tolerance: Tolerance,
    may_be_tf32: bool,
    among: torch.Tensor | None,
) -> Finding:
    allowed = tolerance.allowed_mismatches(got.numel())
    too_many = errors.beyond_count > allowed
    too_far = too_many or errors.past_cap_count > 0
    wrong = errors.special
    if too_far:
        wrong = wrong | (errors.beyond if too_many else errors.past_cap)
    wrong = wrong.reshape(got.shape)
    details, hints, state = [], [], "wrong"
    if errors.special_count:
        special = _special_kind(got, want, errors.special.reshape(got.shape))
        state = f"wrong ({errors.special_count} {special})" if too_far else special
        details.append("NaN, infinity and (under exact) the sign of zero must match whatever the tolerance")
    if too_far:
        share = f", {errors.bound_used:.3g} times the bound" if math.isfinite(errors.bound_used) else ""
        details.append(f"largest error {errors.max_error:.3g}{share}; RMS error {errors.relative_rms:.3g} of the RMS")
        details.append(f"tolerance: {tolerance}" + (f", which lets {allowed} differ" if allowed else ""))
    if too_far and not errors.special_count:
        hints = hints_for(got.reshape(-1), want.reshape(-1), errors, tolerance, may_be_tf32)
    return mismatch(Kind.VALUES, name, state, wrong, got, want, tuple(details), tuple(hints), among=among)


def _special_kind(got: torch.Tensor, want: torch.Tensor, special: torch.Tensor) -> str:
    index = pattern.first_indices(special)[0]
    value, right = float(got[index]), float(want[index])
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "infinite"
    return "zero of the wrong sign" if value == right else f"finite where {right} is right"


def _share(error: float, allowed: float) -> float:
    return error / allowed if allowed else math.inf if error else 0.0
