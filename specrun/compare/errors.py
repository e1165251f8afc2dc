"""Measures a float output against its reference, a piece at a time so that float64 copies stay small.

No sum here is a `dot`, whose first call on a GPU loads cuBLAS. That takes a third of a second in each process.
"""

import math
from dataclasses import dataclass, field, replace

import torch
from torch.linalg import vector_norm

from specrun.compare.default import FEW_ELEMENTS, Allowance, bound
from specrun.compare.tolerance import RELATIVE, Scale, Tolerance, spacing, stated_bound
from specrun.tensors.convert import PIECE

GROSS = 0.25  # an error of this share of a value is nobody's rounding


@dataclass
class Errors:
    """`beyond` marks finite elements past their bound; `special` a NaN, an infinity or a signed zero out of place."""

    beyond: torch.Tensor
    special: torch.Tensor
    past_cap: torch.Tensor  # beyond `max_mismatched_error` too
    scale: Scale
    beyond_count: int = 0
    special_count: int = 0
    past_cap_count: int = 0
    swamped_count: int = 0  # elements whose sensitivity alone makes their bound a good part of their size
    finite_count: int = 0  # of the reference
    nonzero_count: int = 0
    beyond_if_zero: int = 0  # how many elements an output of zeros would get wrong
    max_error: float = 0.0
    bound_used: float = 0.0
    _squared_shares: float = 0.0  # of the bound
    _norms: list[float] = field(default_factory=list)

    @property
    def typical_share(self) -> float:
        """The RMS of each error over its bound."""
        return math.sqrt(self._squared_shares / max(self.finite_count, 1))

    @property
    def relative_rms(self) -> float:
        error, reference = math.hypot(*self._norms), self.scale.rms * math.sqrt(self.finite_count)
        return error / reference if reference else math.inf if error else 0.0


@dataclass(frozen=True)
class Rule:
    """All that sets the bounds of one output. Its tensors have the output's shape."""

    tolerance: Tolerance
    allowance: Allowance  # counts only where the tolerance states no bound
    sensitivity: torch.Tensor | None = None
    origin: torch.Tensor | None = None  # what the output is a small update of; the bound then follows the update


class Bounds:
    """Gives the bound of any piece of the flattened output."""

    def __init__(self, rule: Rule, want: torch.Tensor, unrounded: torch.Tensor) -> None:
        self._rule, self._want, self._unrounded = rule, want.reshape(-1), unrounded.reshape(-1)
        self.sensitivity = None if rule.sensitivity is None else rule.sensitivity.reshape(-1)
        sizes = want if rule.origin is None else unrounded.double() - rule.origin.double()
        self._sizes = sizes.reshape(-1)
        self.scale = _scale(self._want)
        self._scale = self.scale if rule.origin is None else replace(_scale(self._sizes), dtype=want.dtype)
        self._columns = want.shape[-1] if want.ndim > 1 else 0
        self._rows = None
        if self.sensitivity is not None and FEW_ELEMENTS <= self._columns <= PIECE:
            blocks = torch.split(self._sizes.view(-1, self._columns), PIECE // self._columns)
            rows = torch.cat([_finite(each.double()).square_().mean(1).sqrt_() for each in blocks])
            self._rows = _finite(rows).clamp_min_(self._scale.rms)

    def of(self, piece: slice) -> torch.Tensor:
        rule, size = self._rule, _finite(self._sizes[piece].double()).abs()
        if not rule.tolerance.is_default:
            return stated_bound(rule.tolerance, size, self.scale)
        sensitivity, rms = None if self.sensitivity is None else self.sensitivity[piece], None
        if self._rows is not None:
            first = piece.start or 0
            rms = self._rows[torch.arange(first, first + len(size), device=size.device) // self._columns]
        allowed = bound(rule.allowance, size, self._scale, sensitivity, rms)
        if rule.origin is not None:
            allowed += rule.allowance.summed * _finite(self._want[piece].double()).abs()
        if rule.allowance.last_rounding:  # the other neighbour is in reach only from near the middle between the two
            off_centre = _finite(self._want[piece].double() - self._unrounded[piece].double()).abs()
            allowed += spacing(size, self.scale.dtype) / 2 + off_centre
        return allowed


def measure(got: torch.Tensor, want: torch.Tensor, unrounded: torch.Tensor, rule: Rule) -> Errors:
    """All tensors have one shape and lie on one device; `want` has the dtype of `got`. The marks are flat."""
    bounds = Bounds(rule, want, unrounded)
    got, want, unrounded = got.reshape(-1), want.reshape(-1), unrounded.reshape(-1)
    marks = torch.empty((3, len(got)), dtype=torch.bool, device=got.device)
    errors = Errors(marks[0], marks[1], marks[2], bounds.scale)
    for start in range(0, len(got), PIECE):
        piece = slice(start, start + PIECE)
        _add(errors, piece, got[piece].double(), want[piece].double(), unrounded[piece], rule, bounds)
    return errors


def is_well_within(got: torch.Tensor, exact: torch.Tensor, tolerance: Tolerance, among: torch.Tensor) -> bool:
    """Whether those elements use at most a third of a stated `rtol` and `atol`. It takes a tenth of `measure`'s time.

    Rounding the reference to the output's dtype can only double an error, so then `measure` would find nothing.
    """
    if not got.is_floating_point() or exact.is_complex() or tolerance.rms is not None:
        return False
    if tolerance.rtol is None or tolerance.atol is None or tolerance.rtol > 1 or not got.numel():
        return False
    flat = (each.detach().to(got.device).expand(got.shape).reshape(-1) for each in (got, exact, among))
    beyond = []
    for mine, right, counts in zip(*(torch.split(each, PIECE) for each in flat), strict=True):
        right = right.double()
        excess = mine.double().sub(right).abs_().sub_(right.abs(), alpha=tolerance.rtol / 3)
        beyond.append((~(excess <= tolerance.atol / 3) & counts).any())  # so NaN is beyond too
    return not torch.stack(beyond).any()


def _scale(want: torch.Tensor) -> Scale:
    pieces = (piece.double() for piece in torch.split(want, PIECE))
    parts = [(_norm(_finite(piece)), int(piece.isfinite().sum())) for piece in pieces]
    root = math.sqrt(sum(count for _, count in parts)) or 1.0
    return Scale(want.dtype, len(want), math.hypot(*(norm / root for norm, _ in parts)))


def _add(
    errors: Errors,
    piece: slice,
    got: torch.Tensor,
    want: torch.Tensor,
    unrounded: torch.Tensor,
    rule: Rule,
    bounds: Bounds,
) -> None:
    tolerance, want_finite = rule.tolerance, want.isfinite()
    finite = want_finite & got.isfinite()
    size = _finite(want).abs()
    error = (got - want).abs().masked_fill_(~finite, 0)
    allowed = bounds.of(piece)
    special = ~(finite | (got == want) | (got.isnan() & want.isnan()))
    if tolerance.exact:
        special |= (got == 0) & (want == 0) & (got.signbit() != want.signbit())
    if tolerance.is_default and special.any():
        special &= ~_either_side_of_overflow(got, unrounded.double(), errors.scale.dtype)
    errors.beyond[piece] = beyond = error > allowed
    errors.special[piece] = special
    if tolerance.max_mismatched_error is not None:
        errors.past_cap[piece] = past_cap = beyond & (error > tolerance.max_mismatched_error)
        errors.past_cap_count += int(past_cap.sum())
    if bounds.sensitivity is not None:
        swamped = rule.allowance.summed * bounds.sensitivity[piece] > GROSS * size.clamp_min(errors.scale.rms)
        errors.swamped_count += int(swamped.count_nonzero())
    # Fetched together: on a GPU that others use too, each wait takes a millisecond.
    counted = (beyond, special, want_finite, size, size > allowed)
    counts = torch.stack([each.count_nonzero() for each in counted]).tolist()
    beyond_count, special_count, finite_count, nonzero_count, beyond_if_zero = counts
    shares = (error / allowed).nan_to_num_(0.0, math.inf)
    largest, largest_share, norm_of_shares = torch.stack([error.max(), shares.max(), vector_norm(shares)]).tolist()
    errors.beyond_count += beyond_count
    errors.special_count += special_count
    errors.finite_count += finite_count
    errors.nonzero_count += nonzero_count
    errors.beyond_if_zero += beyond_if_zero
    errors.max_error = max(errors.max_error, largest)
    errors.bound_used = max(errors.bound_used, largest_share)
    errors._squared_shares += norm_of_shares * norm_of_shares
    errors._norms.append(_norm(error) if largest else 0.0)


def _either_side_of_overflow(got: torch.Tensor, unrounded: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Near the dtype's maximum a rounding error decides between a finite value and infinity."""
    highest, relative = torch.finfo(dtype).max, RELATIVE.get(dtype, 0.0)
    near = (unrounded - got.clamp(-highest, highest)).abs() <= relative * highest
    # A reference of exactly the maximum was clamped to it, and then infinity is the very bug.
    return near & (unrounded.abs() != highest)


def _finite(values: torch.Tensor) -> torch.Tensor:
    return values.nan_to_num(0.0, 0.0, 0.0)


def _norm(values: torch.Tensor) -> float:
    norm = float(vector_norm(values))
    if 1e-150 < norm < math.inf or not values.any():
        return norm
    largest = float(values.abs().max())  # the squares left float64's range
    return min(largest * _norm(values / largest), torch.finfo(torch.float64).max) if largest < math.inf else largest
