"""Errors that lean one way. Rounding to the nearest errs up as often as down, so these have another cause."""

import math

import torch

from specrun.compare.tolerance import spacing
from specrun.tensors.convert import rounded

SAMPLE = 2**16
FEWEST, FEWEST_DISTINCT = 128, 16  # equal values are rounded alike, and so lean together
MISROUNDED = 0.25  # a truncation picks the wrong neighbour for half of all values
SHORTEST_ROW = 16
EXPLAINED = 0.8  # of the squared error
SURE = 6  # standard errors
IN_FLOAT32 = 2.0**-19  # more than a few roundings make of an updated value, and than constants of seven digits do


def truncation(got: torch.Tensor, want: torch.Tensor, exact: torch.Tensor, share: float) -> str | None:
    """Which way at least this share of the errors leans, each within one step. The tensors are flat."""
    step, dtype = math.ceil(len(got) / SAMPLE), got.dtype
    got, want, exact = (each[::step].double() for each in (got, want, exact))
    counts = got.isfinite() & want.isfinite() & (want != 0)
    got, want, exact = got[counts], want[counts], exact[counts]
    # Below 0.9 the kernel is known to truncate somewhere, and less evidence will do.
    is_suspected, misrounded = share < 0.9, got != want
    if len(got) < (FEWEST // 4 if is_suspected else FEWEST) or misrounded.double().mean() < MISROUNDED:
        return None
    if len(torch.unique(exact[misrounded])) < FEWEST_DISTINCT:
        return None
    # A reference that is rounded itself hides on which side the nearest neighbour lay. A factor that the kernel has
    # rounded to 16 bits then looks the same; beside a step of float8 it does not matter.
    if dtype.itemsize == 2 and not is_suspected and torch.equal(want, exact):
        return None
    steps = ((got - exact) / spacing(exact.abs(), dtype))[got != exact]
    outward = steps * exact.sign()[got != exact]
    for way, signed in (("toward zero", -outward), ("away from zero", outward), ("down", -steps), ("up", steps)):
        if ((signed > 0) & (signed <= 1)).double().mean() >= share:
            return way
    return None


def common_factor(got: torch.Tensor, want: torch.Tensor) -> float:
    """The RMS error over the RMS value, if one factor and one offset for each row explain the error; or else 0."""
    columns = got.shape[-1] if got.ndim and got.shape[-1] >= SHORTEST_ROW else got.numel()
    if columns < SHORTEST_ROW:
        return 0.0
    rows = slice(math.ceil(16 * SAMPLE / columns))
    got, want = got.reshape(-1, columns)[rows].double(), want.reshape(-1, columns)[rows].double()
    error, want = (got - want).nan_to_num(0.0, 0.0, 0.0), want.nan_to_num(0.0, 0.0, 0.0)
    centred = want - want.mean(1, keepdim=True)
    by_factor = ((centred * error).sum(1).square() / centred.square().sum(1)).nan_to_num(0.0, 0.0)
    explained = float((by_factor + error.sum(1).square() / columns).sum())
    total, size = float(error.square().sum()), float(want.square().sum())
    return math.sqrt(explained / size) if size and explained >= EXPLAINED * total else 0.0


def of_an_update(got: torch.Tensor, exact: torch.Tensor, origin: torch.Tensor) -> str | None:
    """How a small update of `origin` is wrong, if its errors follow the update or the value. The tensors are flat."""
    change, update, rounded_update, origin = _changes(got, exact, origin)
    if (how := _wrong_step(change, update, rounded_update)) or got.dtype != torch.float32:
        return how
    if len(update) < FEWEST or not update.any():
        return None
    factor, doubt = _slope(change - _slope(change, update)[0] * update, origin)
    if abs(factor) - doubt > IN_FLOAT32 + 2.0**-12 * float(update.norm() / origin.norm()):
        return f"is off by a common factor of {factor:+.3g}, which is much beside its small update"
    return None


def of_the_step(got: torch.Tensor, exact: torch.Tensor, origin: torch.Tensor) -> str | None:
    """Likewise, but only if the update as a whole is lost, reversed or far too large."""
    change, update, rounded_update, _ = _changes(got, exact, origin)
    return _wrong_step(change, update, rounded_update)


def _wrong_step(change: torch.Tensor, update: torch.Tensor, rounded_update: torch.Tensor) -> str | None:
    if len(update) < FEWEST or not update.any():
        return None
    # Rounding to the nearest may swallow most of an update, or make it twice as large.
    (moved, doubt), (due, its_doubt) = _slope(change, update), _slope(rounded_update, update)
    if moved + doubt < max(0.0, due - its_doubt) / 4 or moved - doubt > 1.5 * max(1.0, due):
        return f"changes by {moved:.3g} times what its reference does"
    return None


def _changes(got: torch.Tensor, exact: torch.Tensor, origin: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """Of a sample: how far the output, its reference and its rounded reference lie from the origin; and the origin."""
    step = math.ceil(len(got) / (16 * SAMPLE))
    values = torch.stack([each[::step].double() for each in (got, exact, rounded(exact, got.dtype), origin)])
    *others, origin = values[:, values.isfinite().all(0)]
    return *(each - origin for each in others), origin


def _slope(values: torch.Tensor, along: torch.Tensor) -> tuple[float, float]:
    """By least squares, and how far chance may have moved it."""
    slope = values.dot(along) / along.dot(along)
    return float(slope), SURE * float(((values - slope * along) * along).norm() / along.dot(along))
