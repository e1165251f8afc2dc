"""Measures a float output against its reference, a piece at a time so that float64 copies stay small."""

import math
from dataclasses import dataclass, field

import torch

from specrun.compare.tolerance import RELATIVE, Scale, Tolerance, accumulated, bound

PIECE = 2**22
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


def measure(
    got: torch.Tensor,
    want: torch.Tensor,
    unrounded: torch.Tensor,
    tolerance: Tolerance,
    sensitivity: torch.Tensor | None = None,
) -> Errors:
    """All tensors are flat and on one device; `want` has the dtype of `got`."""
    marks = torch.empty((3, len(got)), dtype=torch.bool, device=got.device)
    errors = Errors(marks[0], marks[1], marks[2], _scale(want))
    for start in range(0, len(got), PIECE):
        piece = slice(start, start + PIECE)
        part = None if sensitivity is None else sensitivity[piece]
        _add(errors, piece, got[piece].double(), want[piece].double(), unrounded[piece], tolerance, part)
    return errors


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
    tolerance: Tolerance,
    sensitivity: torch.Tensor | None,
) -> None:
    want_finite = want.isfinite()
    finite = want_finite & got.isfinite()
    size = _finite(want).abs()
    error = (got - want).abs().masked_fill_(~finite, 0)
    allowed = bound(tolerance, size, errors.scale, sensitivity)
    special = ~(finite | (got == want) | (got.isnan() & want.isnan()))
    if tolerance.exact:
        special |= (got == 0) & (want == 0) & (got.signbit() != want.signbit())
    if tolerance.is_default and special.any():
        special &= ~_either_side_of_overflow(got, unrounded.double(), errors.scale.dtype)
    errors.beyond[piece] = beyond = error > allowed
    errors.special[piece] = special
    errors.beyond_count += int(beyond.sum())
    errors.special_count += int(special.sum())
    if tolerance.max_mismatched_error is not None:
        errors.past_cap[piece] = past_cap = beyond & (error > tolerance.max_mismatched_error)
        errors.past_cap_count += int(past_cap.sum())
    if sensitivity is not None:
        swamped = accumulated(sensitivity, errors.scale.dtype) > GROSS * size.clamp_min(errors.scale.rms)
        errors.swamped_count += int(swamped.sum())
    errors.finite_count += int(want_finite.sum())
    errors.nonzero_count += int(size.count_nonzero())
    errors.beyond_if_zero += int((size > allowed).sum())
    errors.max_error = max(errors.max_error, float(error.max()))
    shares = (error / allowed).nan_to_num_(0.0, math.inf)
    errors.bound_used = max(errors.bound_used, float(shares.max()))
    errors._squared_shares += float(shares.dot(shares))
    errors._norms.append(_norm(error))


def _either_side_of_overflow(got: torch.Tensor, unrounded: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Near the dtype's maximum a rounding error decides between a finite value and infinity."""
    highest, relative = torch.finfo(dtype).max, RELATIVE.get(dtype, 0.0)
    near = (unrounded - got.clamp(-highest, highest)).abs() <= relative * highest
    # A reference of exactly the maximum was clamped to it, and then infinity is the very bug.
    return near & (unrounded.abs() != highest)


def _finite(values: torch.Tensor) -> torch.Tensor:
    return values.nan_to_num(0.0, 0.0, 0.0)


def _norm(values: torch.Tensor) -> float:
    norm = math.sqrt(values.dot(values))
    if 1e-150 < norm < math.inf or not values.any():
        return norm
    largest = float(values.abs().max())  # the squares left float64's range
    return min(largest * _norm(values / largest), torch.finfo(torch.float64).max) if largest < math.inf else largest
