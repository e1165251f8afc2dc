"""Compares one output with its reference."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch

from specrun.compare import default, lean, pattern
from specrun.compare.default import Allowance
from specrun.compare.errors import Errors, Rule, measure
from specrun.compare.hints import hints_for, hints_on_the_whole
from specrun.compare.integers import compare_integers
from specrun.compare.masks import selected
from specrun.compare.mismatch import Comparison, mismatch
from specrun.compare.tolerance import Tolerance
from specrun.compare.weakness import weakness, zeros_would_pass
from specrun.model.notes import Advice
from specrun.model.outcome import Finding, Kind, Measurement
from specrun.tensors.convert import name_of, rounded

NOISE_AROUND_ZERO = 2.0**-20  # a reference that is smaller throughout may be a zero that has been rounded
_TRUNCATION = Advice("truncates", 'look for a cast that cuts bits off, by a mask, a shift or the rounding mode "rtz"')


@dataclass(frozen=True)
class Known:
    """What is known of an output beside its values and those of its reference."""

    allowance: Allowance | None = None  # for the default rule; without one, the output's dtype decides
    sensitivity: Callable[[], torch.Tensor | None] = lambda: None  # asked for only after a mismatch without it
    origin: torch.Tensor | None = None  # what the output is a small update of
    among: torch.Tensor | None = None  # the elements that count; the others have no part in the bound, nor in any share
    may_be_tf32: bool = True
    may_truncate: bool = False  # a fraction in the reference of an integer output may have been cut off
    may_accept_zeros: bool = False  # the tolerance is specrun's own, and is meant to be that wide


def compare(
    name: str, got: torch.Tensor, reference: torch.Tensor, tolerance: Tolerance, known: Known | None = None
) -> Comparison:
    known = known or Known()
    if reference.ndim and reference.shape != got.shape:
        message = f"{name}: has shape {list(got.shape)}, but its reference has {list(reference.shape)}"
        return Comparison(Finding(Kind.SHAPE, message, name))
    got, reference = got.detach(), reference.detach().to(got.device)
    if got.is_complex() or reference.is_complex():
        return _compare_complex(name, got, reference, tolerance)
    if known.among is not None:
        got, reference = selected(got, known.among), selected(reference, known.among)
    if not got.numel():
        return Comparison()
    if got.is_floating_point():
        return _compare_floats(name, got, reference.expand(got.shape), tolerance, known)
    return compare_integers(name, got, reference, tolerance, known.may_truncate, known.among, known.may_accept_zeros)


def _compare_complex(name: str, got: torch.Tensor, reference: torch.Tensor, tolerance: Tolerance) -> Comparison:
    if not got.is_complex():
        return Comparison(Finding(Kind.DTYPE, f"{name}: is {name_of(got.dtype)}, but its reference is complex", name))
    parts = (got, reference.to(torch.complex128).expand(got.shape))
    got, reference = (torch.view_as_real(part.resolve_conj()) for part in parts)
    return compare(name, got, reference, tolerance)


def _compare_floats(
    name: str, got: torch.Tensor, exact: torch.Tensor, tolerance: Tolerance, known: Known
) -> Comparison:
    def fitted(tensor: torch.Tensor | None) -> torch.Tensor | None:
        if tensor is None or known.among is None:
            return None if tensor is None else tensor.to(got.device).expand(got.shape)
        return selected(tensor, known.among)

    want = rounded(exact, got.dtype)
    allowance = known.allowance or default.for_rounding(got.dtype, at_most=tolerance.precision)
    rule, allowed = Rule(tolerance, allowance, origin=fitted(known.origin)), tolerance.allowed_mismatches(got.numel())
    errors = measure(got, want, exact, rule)
    mismatches = errors.beyond_count > allowed or _used_as_a_whole(errors, rule) > 1
    if tolerance.is_default and mismatches and (found := fitted(known.sensitivity())) is not None:
        errors = measure(got, want, exact, rule := replace(rule, sensitivity=found))
    as_a_whole = _used_as_a_whole(errors, rule)
    measurement = Measurement(name, errors.max_error, max(errors.bound_used, as_a_whole))
    finding = None
    if errors.special_count or errors.beyond_count > allowed or errors.past_cap_count:
        finding = _float_finding(name, got, want, errors, tolerance, known)
    elif as_a_whole > 1:
        finding = _finding_on_the_whole(name, got, want, errors, rule)
    elif tolerance.is_default and not allowed and errors.max_error:
        finding = _lean(name, got, want, exact, allowance, known.among)
    if finding:
        return Comparison(finding, measurement, rule=rule)
    is_vacuous = (
        errors.nonzero_count and tolerance != Tolerance() and zeros_would_pass(want.reshape(-1), errors, tolerance)
    )
    if is_vacuous and not known.may_accept_zeros:
        tightened = _against_zeros(name, got, exact, errors, rule, fitted(known.sensitivity()), known)
        if tightened:
            return replace(tightened, measurement=measurement)
    return Comparison(None, measurement, weakness(name, want.reshape(-1), errors, rule), rule=rule)


def _used_as_a_whole(errors: Errors, rule: Rule) -> float:
    tolerance = rule.tolerance
    if tolerance.rms is not None:
        return _share(errors.relative_rms, tolerance.rms)
    if not tolerance.is_default or tolerance.max_mismatched_ratio:
        return 0.0
    return errors.typical_share / rule.allowance.typical_of(errors.finite_count)


def _lean(
    name: str,
    got: torch.Tensor,
    want: torch.Tensor,
    exact: torch.Tensor,
    allowance: Allowance,
    among: torch.Tensor | None,
) -> Finding | None:
    flat = (got.reshape(-1), want.reshape(-1), exact.reshape(-1))
    if allowance.one_sided <= 1 and (way := lean.truncation(*flat, allowance.one_sided)):
        wrong = (got.double() != want.double()) & ~want.double().isnan()
        state = f"rounded {way}, not to the nearest"
        details = ("each error is within one step, but they all lean one way",)
        finding = mismatch(Kind.VALUES, name, state, wrong, got, want, details, (_TRUNCATION,), among=among)
        return replace(finding, code="one-sided")
    if allowance.common_factor < 1 and (size := lean.common_factor(got, exact)) > allowance.common_factor:
        message = f"{name}: is off by a common factor or offset, of {size:.3g} of the reference's RMS"
        return Finding(Kind.VALUES, message, name)
    return None


def _against_zeros(
    name: str,
    got: torch.Tensor,
    exact: torch.Tensor,
    stated: Errors,
    rule: Rule,
    sensitivity: torch.Tensor | None,
    known: Known,
) -> Comparison | None:
    """Judges an output that has passed a tolerance which zeros would pass too. None if nothing tighter is sound.

    The reference may itself be a zero that has been rounded, and then the author's `atol` is just what it needs. Only
    its sensitivity tells; without that, only an output that is far smaller than its reference is known to be wrong.
    """
    want, tolerance = rounded(exact, got.dtype), rule.tolerance
    tight = Rule(Tolerance(), default.against_zeros(rule.allowance), sensitivity)
    errors = measure(got, want, exact, tight)
    if sensitivity is None:
        is_nearly_zero = float(got.double().abs().sum()) < float(want.double().abs().sum()) / 4
        if not is_nearly_zero or stated.scale.rms < NOISE_AROUND_ZERO or got.numel() < default.FEW_ELEMENTS:
            return None
    if not errors.beyond_if_zero:
        return None
    # Where the reference is zero, the author's bound stands.
    wrong = errors.beyond.reshape(got.shape) & (want.double().abs() > stated.scale.rms / 4)
    if int(wrong.sum()) <= min(tolerance.allowed_mismatches(got.numel()), errors.beyond_if_zero // 2):
        return Comparison(rule=rule)
    details = (f"tolerance: {tolerance} would accept zeros, so each element is also held to a third of its size",)
    hints = () if got.double().any() else (Advice("all-zero", "every element is zero"),)
    finding = mismatch(Kind.VALUES, name, "wrong", wrong, got, want, details, hints, among=known.among)
    return Comparison(finding, rule=tight)


def _finding_on_the_whole(name: str, got: torch.Tensor, want: torch.Tensor, errors: Errors, rule: Rule) -> Finding:
    size = f"the RMS error is {errors.relative_rms:.3g} of the reference's RMS"
    hints = hints_on_the_whole(got.reshape(-1), want.reshape(-1), errors)
    if rule.tolerance.rms is not None:
        return Finding(Kind.VALUES, f"{name}: {size}, above rms={rule.tolerance.rms}", name, hints=hints)
    limit = rule.allowance.typical_of(errors.finite_count)
    detail = f"errors use {errors.typical_share:.2f} of the default bound on average, and may use {limit:.2f}"
    return Finding(Kind.VALUES, f"{name}: is a little wrong throughout; {size}", name, details=(detail,), hints=hints)


def _float_finding(
    name: str, got: torch.Tensor, want: torch.Tensor, errors: Errors, tolerance: Tolerance, known: Known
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
        hints = hints_for(got.reshape(-1), want.reshape(-1), errors, tolerance, known.may_be_tf32)
    return mismatch(Kind.VALUES, name, state, wrong, got, want, tuple(details), tuple(hints), among=known.among)


def _special_kind(got: torch.Tensor, want: torch.Tensor, special: torch.Tensor) -> str:
    index = pattern.first_indices(special)[0]
    value, right = float(got[index]), float(want[index])
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "infinite"
    return "zero of the wrong sign" if value == right else f"finite where {right} is right"


def _share(error: float, allowed: float) -> float:
    return error / allowed if allowed else math.inf if error else 0.0
