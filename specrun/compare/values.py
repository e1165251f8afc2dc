"""Compares one output with its reference."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch

from specrun.compare import pattern
from specrun.compare.errors import Errors, measure, smallest_passing
from specrun.compare.tolerance import THROUGHOUT_ELEMENTS, THROUGHOUT_SHARE, Tolerance
from specrun.model.outcome import Finding, Kind, Measurement, Sample
from specrun.tensors.convert import bits_of, name_of, rounded

TF32_ERRORS = (2.0**-14, 2.0**-9)  # RMS error over RMS value, when products keep 10 bits of mantissa


@dataclass(frozen=True)
class Comparison:
    finding: Finding | None = None
    measurement: Measurement | None = None
    weakness: str | None = None


def compare(
    name: str,
    got: torch.Tensor,
    reference: torch.Tensor,
    tolerance: Tolerance,
    sensitivity: Callable[[], torch.Tensor | None] = lambda: None,
    *,
    may_be_tf32: bool = True,
) -> Comparison:
    """`sensitivity` only ever loosens the default bound, so it is asked for only after a mismatch without it."""
    if reference.ndim and reference.shape != got.shape:
        message = f"{name}: has shape {list(got.shape)}, but its reference has {list(reference.shape)}"
        return Comparison(Finding(Kind.SHAPE, message, name))
    got, reference = got.detach(), reference.detach().to(got.device)
    if got.is_complex() or reference.is_complex():
        return _compare_complex(name, got, reference, tolerance)
    if not got.numel():
        return Comparison()
    if got.is_floating_point():
        return _compare_floats(name, got, reference, tolerance, sensitivity, may_be_tf32)
    return _compare_integers(name, got, reference, tolerance)


def _compare_complex(name: str, got: torch.Tensor, reference: torch.Tensor, tolerance: Tolerance) -> Comparison:
    if not got.is_complex():
        return Comparison(Finding(Kind.DTYPE, f"{name}: is {name_of(got.dtype)}, but its reference is complex", name))
    parts = (got, reference.to(torch.complex128).expand(got.shape))
    got, reference = (torch.view_as_real(part.resolve_conj()) for part in parts)
    return compare(name, got, reference, tolerance)


def _compare_integers(name: str, got: torch.Tensor, reference: torch.Tensor, tolerance: Tolerance) -> Comparison:
    want = reference.to(got.dtype).expand(got.shape)
    wrong = (bits_of(got) != 0) != want if got.dtype == torch.bool else bits_of(got) != bits_of(want)
    # No integer is right for NaN or infinity, whatever torch casts them to.
    impossible = reference.is_floating_point() and got.dtype != torch.bool and not reference.double().isfinite().all()
    if impossible:
        wrong, want = wrong | ~reference.double().isfinite(), reference.expand(got.shape)
    count, allowed = int(wrong.sum()), tolerance.allowed_mismatches(got.numel())
    largest = float((got.double() - want.double()).abs().nan_to_num(0, 0).max().clamp_min(1)) if count else 0.0
    measurement = Measurement(name, largest, math.inf if count else 0.0)
    if count <= allowed and not impossible:
        zeros_pass = allowed > 0 and 0 < int(bits_of(want).count_nonzero()) <= allowed
        return Comparison(None, measurement, _accepts_zeros(name) if zeros_pass else None)
    kind = "booleans" if got.dtype == torch.bool else "integers"
    details = (f"{kind} must be exact" + (f"; {allowed} may differ" if allowed else ""),)
    return Comparison(mismatch(Kind.VALUES, name, "wrong", wrong, got, want, details), measurement)


def _compare_floats(
    name: str,
    got: torch.Tensor,
    reference: torch.Tensor,
    tolerance: Tolerance,
    sensitivity: Callable[[], torch.Tensor | None],
    may_be_tf32: bool,
) -> Comparison:
    want = rounded(reference, got.dtype).expand(got.shape)
    flat = (got.reshape(-1), want.reshape(-1), reference.expand(got.shape).reshape(-1))
    errors = measure(*flat, tolerance)
    allowed = tolerance.allowed_mismatches(got.numel())
    mismatches = errors.beyond_count > allowed or _used_throughout(errors, tolerance) > 1
    if tolerance.is_default and mismatches and (found := sensitivity()) is not None:
        errors = measure(*flat, tolerance, found.to(got.device).expand(got.shape).reshape(-1))
    as_a_whole = (
        _used_throughout(errors, tolerance) if tolerance.rms is None else _share(errors.relative_rms, tolerance.rms)
    )
    measurement = Measurement(name, errors.max_error, max(errors.bound_used, as_a_whole))
    if errors.special_count or errors.beyond_count > allowed:
        return Comparison(_float_finding(name, got, want, errors, tolerance, may_be_tf32), measurement)
    if as_a_whole > 1:
        return Comparison(_finding_on_the_whole(name, errors, tolerance), measurement)
    return Comparison(None, measurement, _weakness(name, errors, tolerance, allowed))


def _used_throughout(errors: Errors, tolerance: Tolerance) -> float:
    applies = (
        tolerance == Tolerance() and errors.scale.dtype.itemsize == 2 and errors.finite_count >= THROUGHOUT_ELEMENTS
    )
    return errors.typical_share / THROUGHOUT_SHARE if applies else 0.0


def _finding_on_the_whole(name: str, errors: Errors, tolerance: Tolerance) -> Finding:
    size = f"the RMS error is {errors.relative_rms:.3g} of the reference's RMS"
    hints = (f"it would pass with rms={_rounded_up(errors.relative_rms)}",)
    if tolerance.rms is not None:
        return Finding(Kind.VALUES, f"{name}: {size}, above rms={tolerance.rms}", name, hints=hints)
    detail = (
        f"errors use {errors.typical_share:.2f} of the default bound on average, and rounding under {THROUGHOUT_SHARE}"
    )
    return Finding(Kind.VALUES, f"{name}: is a little wrong throughout; {size}", name, details=(detail,), hints=hints)


def _weakness(name: str, errors: Errors, tolerance: Tolerance, allowed: int) -> str | None:
    if not errors.finite_count:
        return f"the reference of {name} has no finite value"
    all_finite = errors.finite_count == errors.scale.count
    zeros_pass = all_finite and errors.beyond_if_zero <= allowed and (tolerance.rms is None or tolerance.rms >= 1)
    return _accepts_zeros(name) if zeros_pass and errors.nonzero_count else None


def _accepts_zeros(name: str) -> str:
    return f"the tolerance would accept zeros for {name}"


def _float_finding(
    name: str, got: torch.Tensor, want: torch.Tensor, errors: Errors, tolerance: Tolerance, may_be_tf32: bool
) -> Finding:
    allowed = tolerance.allowed_mismatches(got.numel())
    too_far = errors.beyond_count > allowed
    wrong = (errors.special | errors.beyond if too_far else errors.special).reshape(got.shape)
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
        hints = _hints(got, want, errors, tolerance, may_be_tf32)
    return mismatch(Kind.VALUES, name, state, wrong, got, want, tuple(details), tuple(hints))


def _special_kind(got: torch.Tensor, want: torch.Tensor, special: torch.Tensor) -> str:
    index = pattern.first_indices(special)[0]
    value, right = float(got[index]), float(want[index])
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "infinite"
    return "zero of the wrong sign" if value == right else f"finite where {right} is right"


def _hints(got: torch.Tensor, want: torch.Tensor, errors: Errors, tolerance: Tolerance, may_be_tf32: bool) -> list[str]:
    hints = []
    if not got.double().any():
        hints.append("every element is zero")
    elif may_be_tf32 and got.dtype == torch.float32 and TF32_ERRORS[0] < errors.relative_rms < TF32_ERRORS[1]:
        hints.append('the error looks like TF32, the default of a float32 tl.dot; input_precision="ieee" avoids it')
    both, ulps = smallest_passing(got.reshape(-1), want.reshape(-1))
    in_ulps = f", or ulp={math.ceil(ulps)}" if ulps < (math.inf if tolerance.ulp else 100) else ""
    return [*hints, f"it would pass with rtol={_rounded_up(both)} atol={_rounded_up(both)}{in_ulps}"]


def mismatch(
    kind: Kind,
    name: str,
    state: str,
    wrong: torch.Tensor,
    got: torch.Tensor | None,
    want: torch.Tensor | None,
    details: tuple[str, ...] = (),
    hints: tuple[str, ...] = (),
    verbs: tuple[str, str] = ("is", "are"),
) -> Finding:
    """A finding that counts, places and samples the marked elements. Without `got` they hold poison."""
    count = int(wrong.sum())
    subject = f"{count} of {wrong.numel()} elements" if wrong.numel() > 1 else "its one element"
    message = f"{name}: {subject} {verbs[count > 1]} {state}{pattern.describe(wrong)}"
    samples = tuple(
        Sample(index, "(poison)" if got is None else _text(got[index]), "" if want is None else _text(want[index]))
        for index in pattern.first_indices(wrong)
    )
    return Finding(kind, message, name, None, samples, details, hints, pattern.error_map(wrong))


def _text(element: torch.Tensor) -> str:
    """With just enough digits to tell neighbours of the dtype apart."""
    if not element.is_floating_point():
        return str(element.cpu().item())
    value = float(element)
    return repr(value) if element.dtype == torch.float64 else f"{value:.{9 if element.dtype.itemsize == 4 else 5}g}"


def _share(error: float, allowed: float) -> float:
    return error / allowed if allowed else math.inf if error else 0.0


def _rounded_up(value: float) -> str:
    return f"{value * 1.06:.2g}"
