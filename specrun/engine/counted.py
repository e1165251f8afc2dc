"""Which elements of a probe's outputs count: those of which any right kernel must give the reference's value."""

import zlib
from collections.abc import Callable
from functools import partial

import torch

from specrun.compare.tolerance import RELATIVE, Tolerance
from specrun.compare.weakness import HUGE
from specrun.engine import outputs
from specrun.engine.leeway import GROSS, MARGIN, precision_of
from specrun.engine.reference import Pair, Reference
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.change import Counting, Probe
from specrun.tensors.convert import PIECE
from specrun.tensors.large import in_pieces
from specrun.tensors.values import limits, smallest_subnormal

NUDGES = 6  # each is made in both directions
BESIDE_ZERO = 1e-18  # far below any eps, and its square is still a float32
LARGE = 1e30  # stands in for infinity
TIGHT = 2.0**-12  # the share of the slack within which a limit must be met
HEADROOM = 8  # a step on the way may be somewhat larger than the result
USUAL_HEADROOM = 9 / 8  # for values like those of the first run, which has shown that the steps fit


def defined(subject: Subject, run: Run) -> dict[str, torch.Tensor]:
    """By output, the elements whose reference is of a kind that counts. It is quick, and holds all of `counted`."""
    if not run.change.probe:
        return run.masks
    reference, probe = subject.reference(run), run.change.probe
    masks = {path: _defined(pair, probe) for path, pair in reference.comparable(run).items()}
    for path, mask in masks.items():
        if reference.casts_out_of_range or (outputs.is_gradient(path, run.tensors) and not probe.gradients):
            masks[path] = torch.zeros_like(mask)
        elif path in run.masks:
            masks[path] = mask & run.masks[path]
    return masks


def counted(subject: Subject, run: Run) -> dict[str, torch.Tensor]:
    """By output, a mask of its shape. An output that is absent counts whole."""
    if not run.change.probe:
        return run.masks
    reference, counting, masks = subject.reference(run), run.change.probe.counting, defined(subject, run)
    judged = {path: _Output(pair, subject.tolerance(path, run)) for path, pair in reference.comparable(run).items()}
    # Where the reference itself settles a tie, as argmax does, the kernel must settle it alike.
    ties_count = counting is Counting.TIES and not reference.leaves_ties_open
    continuous = {
        path: each for path, each in judged.items() if not ties_count or outputs.is_gradient(path, run.tensors)
    }
    step = _step(run, [each.tolerance for each in judged.values()])
    for draw in range(NUDGES if continuous else 0):
        for signed in (step, -step):
            nearby = reference.varied(partial(nudged, draw, signed), selections_too=True) or {}
            for path, output in continuous.items():
                masks[path] &= output.agrees_with(nearby.pop(path, None))
    _keep_smooth_at_zero(reference, continuous, masks)
    if reference.has_a_running_product:
        _drop_overflows_on_the_way(judged, masks)
    if counting is Counting.INFINITIES:
        _keep_limits(reference, judged, masks)
    if counting is Counting.NAN:
        _keep_dependent_nans(reference, judged, masks)
    if narrow := reference.in_own_dtypes() if reference.is_upcast else None:
        for path in judged.keys() & narrow.keys():
            masks[path] &= judged[path].is_within_reach(narrow[path], masks[path])
    return masks


def largest_counted(dtype: torch.dtype, probe: Probe) -> float:
    """Of the results of a float dtype."""
    highest = float(limits(dtype.to_real())[1])
    if dtype.itemsize == 1:
        return highest
    return highest / (HEADROOM if probe.values or probe.cotangent else USUAL_HEADROOM)


def _defined(pair: Pair, probe: Probe) -> torch.Tensor:
    want, counting = _real(pair.want).to(pair.got.device).expand(pair.got.shape), probe.counting
    if not (pair.got.is_floating_point() or pair.got.is_complex()):
        if counting is Counting.NAN:  # no integer is the one right answer to a NaN
            return torch.zeros_like(want, dtype=torch.bool)
        lowest, highest = limits(pair.got.dtype)
        is_cast = pair.want.is_floating_point() and pair.got.dtype != torch.bool
        return (want >= float(lowest)) & (want <= float(highest)) if is_cast else want.isfinite()
    highest = largest_counted(pair.got.dtype, probe)
    finite = (want >= -highest) & (want <= highest)
    if counting is Counting.NAN:
        return finite | (want.isnan() & ~_real(pair.got).isinf())
    if counting is Counting.INFINITIES and pair.got.dtype.itemsize > 1:
        return finite | want.isinf()
    return finite


class _Output:
    def __init__(self, pair: Pair, tolerance: Tolerance) -> None:
        self.got, self.tolerance = pair.got, tolerance
        self.exact = pair.want.to(pair.got.device).expand(pair.got.shape)
        self.want = _real(self.exact)
        # Half of the bound is left for the kernel's own rounding.
        size = self.want.nan_to_num(0, 0, 0).abs_()
        if tolerance.is_default and pair.got.is_floating_point():
            self.slack = size.clamp_min_(size.mean()).mul_(GROSS / 2)
        else:
            self.slack = size.mul_(tolerance.rtol or 0).add_(tolerance.atol or 0).div_(2)

    def distance_of(self, other: torch.Tensor | None) -> torch.Tensor:
        """That of another evaluation's values; NaN if it gave none of this shape."""
        if other is None or other.shape not in ((), self.want.shape):
            return torch.full_like(self.want, torch.nan)
        return (_real(other).to(self.want.device) - self.want).abs_()

    def agrees_with(self, other: torch.Tensor | None) -> torch.Tensor:
        if other is None or other.shape not in ((), self.want.shape):
            return torch.zeros_like(self.want, dtype=torch.bool)
        other = other.to(self.want.device)
        if self.got.is_floating_point() or self.got.is_complex():
            return _piecewise(_is_near, other.expand(self.want.shape), self.want, self.slack)
        values = _real(other)
        if other.is_floating_point() or self.exact.is_floating_point():
            return (values.trunc() == self.want.trunc()) & (values.round() == self.want.round())
        return other.to(torch.int64) == self.exact.to(torch.int64)

    def is_within_reach(self, narrow: torch.Tensor, among: torch.Tensor) -> torch.Tensor:
        """Where the reference itself is right in the case's own dtypes."""
        reached = self.agrees_with(narrow)
        if reached.all() or not reached.any() or not self.got.is_floating_point():
            return reached
        # Which elements its rounding spoils is chance, so an error of that size counts nowhere.
        noise = float(self.distance_of(narrow).nan_to_num_(0, 0, 0).masked_fill_(reached | ~among, 0).max())
        error = self.distance_of(self.got)
        return reached & ~((self.slack < error) & (error <= MARGIN * noise))


def _piecewise(elementwise: Callable[..., torch.Tensor], first: torch.Tensor, *others: torch.Tensor) -> torch.Tensor:
    """All have one shape. The float64 steps of a large tensor would take many times its memory."""
    if first.numel() <= PIECE or first.requires_grad:
        return elementwise(first, *others)
    flat = [each.reshape(-1) for each in (first, *others)]
    return in_pieces(lambda start, count: elementwise(*(each[start : start + count] for each in flat)), first.shape)


def _is_near(other: torch.Tensor, want: torch.Tensor, slack: torch.Tensor) -> torch.Tensor:
    values = _real(other)
    return ((values - want).abs() <= slack) | (values == want) | (values.isnan() & want.isnan())


def _real(tensor: torch.Tensor) -> torch.Tensor:
    return (tensor.abs() if tensor.is_complex() else tensor).double()


def _step(run: Run, tolerances: list[Tolerance]) -> float:
    """A few roundings, of the case's dtypes or of the coarser arithmetic that its tolerance allows for."""
    allowed_for = [each.rtol / MARGIN for each in tolerances if each.rtol and each.rtol > GROSS]
    coarse = min(max([precision_of(run), *allowed_for]), max(precision_of(run), 2.0**-5))
    return coarse / 4 if coarse > RELATIVE[torch.float32] else coarse / 32


def nudged(draw: int, step: float, name: str, tensor: torch.Tensor) -> torch.Tensor:
    return _piecewise(partial(_nudged_by, _generator(draw, name, tensor), step), tensor)


def _generator(draw: int, name: str, tensor: torch.Tensor) -> torch.Generator:
    return torch.Generator(tensor.device).manual_seed(zlib.crc32(f"{name} {draw}".encode()))


def _nudged_by(generator: torch.Generator, step: float, tensor: torch.Tensor) -> torch.Tensor:
    noise = torch.rand(tensor.shape, generator=generator, device=tensor.device, dtype=torch.float64) - 0.5
    noise += noise.sign() / 2  # never near zero, where it would cross no step
    beside_zero = max(BESIDE_ZERO, smallest_subnormal(tensor.dtype)) * (noise * step).sign()
    wide = tensor.double()
    return torch.where(wide == 0, beside_zero, wide * (1 + noise * step)).to(tensor.dtype)


def _keep_smooth_at_zero(reference: Reference, judged: dict[str, _Output], masks: dict[str, torch.Tensor]) -> None:
    """A step at zero may be too low for the slack to show, and a kernel may still give 0 / 0 there.

    But unlike a slope, a step is as high close by as further off.
    """

    def distances(factor: int) -> dict[str, torch.Tensor]:
        moved = reference.varied(partial(_off_zero, factor)) or {}
        return {path: output.distance_of(moved.pop(path, None)) for path, output in judged.items()}

    def is_a_slope(near: torch.Tensor, far: torch.Tensor, want: torch.Tensor) -> torch.Tensor:
        return ~want.isfinite() | (near <= far / 4 + 1e-12 * want.abs())

    for sign in (1, -1) if judged else ():
        close, further = distances(sign), distances(sign * 1024)
        for path, output in judged.items():
            masks[path] &= _piecewise(is_a_slope, close.pop(path), further.pop(path), output.want)


def _off_zero(factor: int, name: str, tensor: torch.Tensor) -> torch.Tensor:
    generator = _generator(0, name, tensor)

    def moved(piece: torch.Tensor) -> torch.Tensor:
        beside = _nudged_by(generator, 1, torch.zeros_like(piece)).double() * factor
        return torch.where(piece.double() == 0, beside, piece.double()).to(piece.dtype)

    return _piecewise(moved, tensor)


def _drop_overflows_on_the_way(judged: dict[str, _Output], masks: dict[str, torch.Tensor]) -> None:
    """A running product that has overflowed stays infinite, though a small factor brings the true one back."""
    for path, output in judged.items():
        if output.got.is_floating_point() and (output.want.abs() > limits(output.got.dtype)[1]).any():
            masks[path] &= _real(output.got).isfinite() | ~output.want.isfinite()


def _keep_limits(reference: Reference, judged: dict[str, _Output], masks: dict[str, torch.Tensor]) -> None:
    """A finite result of an infinite input counts only if ever larger inputs lead to it."""

    def finite(draw: int, name: str, tensor: torch.Tensor) -> torch.Tensor:
        if tensor.dtype.itemsize == 1:  # float8 is given no infinity
            return tensor
        large = torch.full_like(tensor, min(LARGE, limits(tensor.dtype)[1] / 2))
        return torch.where(tensor.isinf(), tensor.sign() * nudged(draw, 0.5, name, large), tensor)

    for draw in range(NUDGES):  # equal infinities are a tie, which each draw breaks in another way
        nearby = reference.varied(partial(finite, draw)) or {}
        for path, output in judged.items():
            masks[path] &= output.want.isinf() | (output.distance_of(nearby.pop(path, None)) <= output.slack * TIGHT)
    # Where no finite value is right, NaN says so too. Any log-sum-exp gives it, by taking infinity from itself.
    # And a mask's -1e30 is how many kernels spell minus infinity.
    for path, output in judged.items():
        got = _real(output.got)
        masks[path] &= ~((output.want.isinf() & got.isnan()) | (output.want.isneginf() & (got <= -HUGE)))


def _keep_dependent_nans(reference: Reference, judged: dict[str, _Output], masks: dict[str, torch.Tensor]) -> None:
    """A reference may spread a NaN by multiplying it by zero, or lose it in a comparison, and mean neither."""

    def filled(value: float, name: str, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.double().nan_to_num(value).to(tensor.dtype)

    high, low = (reference.varied(partial(filled, value)) or {} for value in (100.0, -50.0))
    for path, output in judged.items():
        depends = torch.tensor(False)
        if path in high and path in low and high[path].shape == low[path].shape == output.want.shape:
            depends = _real(high[path]) != _real(low[path])
        depends, is_nan = depends.to(output.want.device), output.want.isnan()
        masks[path] &= torch.where(is_nan, depends, ~depends | reference.looks_for_nan)
        if is_nan.ndim > 1:  # a row that shows a NaN anywhere has not lost it
            masks[path] &= ~(is_nan & _real(output.got).isnan().any(-1, keepdim=True) & ~_real(output.got).isnan())
