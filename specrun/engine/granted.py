"""Which rounding a run is granted, and the comparison of one output under that. `compare/default.py` gives the idea."""

import math
from collections.abc import Collection, Iterable
from dataclasses import replace

import torch

from specrun.compare import default
from specrun.compare.default import UNIT, Allowance, format_of
from specrun.compare.mismatch import Comparison
from specrun.compare.tolerance import Tolerance
from specrun.compare.values import Known, compare
from specrun.engine.reference import Pair, Reference
from specrun.engine.run import Run
from specrun.tensors.convert import are_identical, bits_of, rounded

HALVES = frozenset({"float16", "bfloat16"})
TIE = 8 * UNIT["float32"]  # how near to the middle a value must lie for either neighbour to be right


def formats_in(run: Run) -> set[str]:
    """Of the float tensors that the code was given, and of those that it gave."""
    dtypes = {each.dtype for each in run.tensors.values()} | {each.dtype for each in run.produced.values()}
    return {format_of(dtype) for dtype in dtypes if dtype.is_floating_point}


def coarsest(formats: Iterable[str]) -> str:
    return max(formats, key=UNIT.__getitem__, default="float32")


def granted_format(run: Run, dtype: torch.dtype, *, logic_is_right: bool, imitated: Collection[str] = ()) -> str:
    """The coarsest that an output of `dtype` may have been rounded to on its way.

    A kernel may round to the case's own 16-bit dtypes anywhere, but to anything coarser only for a dot. It is granted
    no dot in a format that the reference casts to as well: that rounding is `imitated`, and so is part of the task.
    """
    own = format_of(dtype) if dtype.is_floating_point else "float32"
    if own == "float64":
        return own
    roundings = run.launches.roundings
    halves, dots = formats_in(run) & HALVES, set(roundings.dots)
    if not logic_is_right:
        halves &= roundings.results | roundings.atomics
        dots &= roundings.results
    rounds_an_operand = "float8" in roundings.results and (roundings.float8_operand or not roundings.float8_widened)
    if not rounds_an_operand and any(each.dtype.itemsize == 1 for each in _floats(run)):
        dots.discard("float8")  # its operands were given so
    if run.launches.uses_tf32 and not roundings.unseen:
        dots.add("tf32")
    if own == "float8" or "float8" in roundings.dots:  # tensor cores add up float8 products with about 14 bits
        halves.add("float16")
    return coarsest({"float32", *({own} & HALVES), *halves, *dots.difference(imitated)})


def allowance(run: Run, dtype: torch.dtype, tolerance: Tolerance, granted: str | None, is_right: bool) -> Allowance:
    """For the real run. Without a `granted` format, the kernel gets nothing for what it asks. `is_right`: its logic."""
    roundings = run.launches.roundings
    found = default.for_rounding(dtype, granted, at_most=tolerance.precision, logic_is_right=is_right)
    in_force = granted or format_of(dtype)
    if roundings.leans:
        found = replace(found, one_sided=math.inf)
    elif dtype.itemsize <= 2 and (roundings.truncates or (roundings.on_bits and not is_right)):
        found = replace(found, one_sided=default.ONE_SIDED_IF_SUSPECTED)
    elif dtype == torch.float32 and roundings.on_bits and not is_right:
        found = replace(found, one_sided=default.ONE_SIDED)
    if tolerance.precision and UNIT[tolerance.precision] < UNIT[in_force]:
        return found
    if granted and roundings.atomics & formats_in(run) & HALVES and dtype != torch.float64:
        return found.times(default.ATOMICS)
    if in_force in roundings.totals & HALVES and dtype.itemsize > 1:
        return default.for_a_running_total(found, in_force)
    return found


def tie_in(format_: str | None, tolerance: Tolerance) -> float:
    """The same as `TIE`, for a kernel that is granted this format."""
    return max(TIE, 3 * UNIT[format_]) if format_ and not tolerance.precision else TIE


def compared(pair: Pair, tolerance: Tolerance, known: Known, reference: Reference, tie: float = TIE) -> Comparison:
    """Either way is right where the reference rounds to an integer, compares or chooses within `tie` of the middle."""
    comparison = compare(*pair, tolerance, known)
    is_float = pair.got.is_floating_point()
    if not comparison.finding or tolerance.exact or (is_float and not tolerance.is_default) or not pair.fits:
        return comparison
    rounded_otherwise = reference.at_ties(TIE if is_float else tie, halves=not is_float)
    others = [each.get(pair.path) for each in (*rounded_otherwise, *reference.at_close_calls(tie))]
    return compare(*nearest(pair, others), tolerance, known) if others else comparison


def differ(run: Run, path: str, mine: torch.Tensor, theirs: torch.Tensor) -> bool:
    """Of one output in this run and in another: by more than the order of atomics can change."""
    if are_identical(mine, theirs):
        return False
    known = Known()
    if mine.is_floating_point() and run.launches.roundings.atomics:
        format_ = granted_format(run, mine.dtype, logic_is_right=False)
        known = Known(allowance(run, mine.dtype, Tolerance(), format_, is_right=True), lambda: rms_of(mine))
    return compare(path, theirs, mine, Tolerance(), known).finding is not None


def rms_of(values: torch.Tensor) -> torch.Tensor:
    return values.double().nan_to_num(0.0, 0.0, 0.0).square().mean().sqrt()


def nearest(pair: Pair, others: Iterable[torch.Tensor | None]) -> Pair:
    """With the reference that lies nearest to the output, of all values between it and these other evaluations."""
    path, got, want = pair
    fitting = [each.to(got.device) for each in others if each is not None and each.shape == want.shape]
    if not fitting or got.is_complex() or want.is_complex():
        return pair
    want = want.to(got.device).expand(got.shape)
    low = high = want.double()
    for each in fitting:
        low, high = low.fmin(each.double()), high.fmax(each.double())
    if got.is_floating_point():  # it may be a sum over several ties, each of which went its own way
        reach = 2 * torch.maximum(high - want.double(), want.double() - low)
        low, high = want.double() - reach, want.double() + reach
    between = got.double().clamp(low, high)
    is_open = (low < high) & want.double().isfinite() & between.isfinite()
    return Pair(path, got, torch.where(is_open, bits_of(rounded(between, want.dtype)), bits_of(want)).view(want.dtype))


def _floats(run: Run) -> list[torch.Tensor]:
    return [each.content for each in run.tensors.values() if each.dtype.is_floating_point]
