"""Tells when a float output that passed could have been grossly wrong."""

import math

import torch

from specrun.compare.default import bound
from specrun.compare.errors import Errors, Rule
from specrun.compare.tolerance import Tolerance
from specrun.model.notes import Weak

SAMPLE = 2**22  # elements that are sorted, at most
MANY, MOST = 0.05, 0.75  # shares of an output's elements
HUGE = 1e4  # a value from here on, and so many times the others, is a marker such as a mask's -1e9
NOISE = 1e-9  # below this share of the values that count, an element is a zero that the reference missed


def weakness(name: str, want: torch.Tensor, errors: Errors, rule: Rule) -> Weak | None:
    """`want` is flat, and has the output's dtype."""
    if not errors.finite_count:
        return Weak("no-finite-value", f"the reference of {name} has no finite value")
    if not errors.nonzero_count:
        return None
    if zeros_would_pass(want, errors, rule.tolerance):
        return Weak("accepts-zeros", f"the tolerance would accept zeros for {name}")
    if errors.swamped_count >= MANY * errors.finite_count:
        return Weak(
            "ill-conditioned",
            f"rounding an input moves {name} so far that the default bound admits gross errors in "
            f"{errors.swamped_count} of {len(want)} elements; use smaller inputs, or state a tolerance",
        )
    if count := _hidden_by_large_values(want, errors, rule):
        return Weak(
            "hidden-by-large-values",
            f"the largest values of {name} set its bound, which would accept zeros for {count} of its "
            f"{len(want)} elements; state `rtol` or `ulp`",
        )
    return None


def zeros_would_pass(want: torch.Tensor, errors: Errors, tolerance: Tolerance) -> bool:
    if errors.finite_count < len(want) or (tolerance.rms is not None and tolerance.rms < 1):
        return False
    if errors.beyond_if_zero > tolerance.allowed_mismatches(len(want)):
        return False
    cap = tolerance.max_mismatched_error
    return cap is None or not errors.beyond_if_zero or float(want.double().abs().max()) <= cap


def _hidden_by_large_values(want: torch.Tensor, errors: Errors, rule: Rule) -> int:
    """How many elements could be zero unnoticed, if that is too many. Of a large output, a sample stands for all."""
    tolerance = rule.tolerance
    may_have_markers = errors.scale.rms * math.sqrt(errors.finite_count) >= HUGE
    if not tolerance.bounds_no_element and not (tolerance.is_default and may_have_markers):
        return 0
    step = math.ceil(len(want) / SAMPLE)
    size = want[::step].double().abs().nan_to_num(0.0, 0.0, 0.0)
    largest = float(size.max())
    real = size[size > NOISE * min(largest, HUGE)].sort().values
    dwarfed = real[real < largest / HUGE] if largest >= HUGE else real[:0]
    if tolerance.rms is None:
        hidden = int((dwarfed < bound(rule.allowance, dwarfed, errors.scale, None)).sum())
    else:
        room = tolerance.rms * errors.scale.rms * math.sqrt(errors.finite_count / step)
        hidden = int((real.square().cumsum(0).sqrt() <= room).sum())
    hides_the_ordinary_ones = len(dwarfed) >= MANY * len(size) and hidden >= MOST * len(dwarfed)
    return hidden * step if hides_the_ordinary_ones or hidden >= MOST * len(real) else 0
