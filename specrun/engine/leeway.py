"""How far a probe's outputs may lie from their reference.

A tolerance was chosen, or calibrated, for ordinary values. On others, right kernels lose more digits, so a probe
looks only for gross errors.

With the default tolerance, an element may be off by a share of its own size plus the same share of the output's RMS.
The share is 2^-8 in float32 and float64. If the case or a dot's operands have a coarser format, it is four times the
default's bound for that format. If the spec states a looser tolerance, the share is four times the relative error that
it allows on ordinary values, up to one half. The absolute error that ordinary values may have is allowed too, and grows
with the probe's scale: a stated `atol` is 100 times as wide for `normal(0, 100)`.
"""

import math
import sys

import torch

from specrun.compare.default import FEW_ELEMENTS, for_rounding
from specrun.compare.tolerance import RELATIVE, Tolerance
from specrun.engine.granted import granted_format
from specrun.engine.reference import Pair, Reference
from specrun.engine.run import Run
from specrun.tensors import nested
from specrun.tensors.convert import as_tensor
from specrun.tensors.values import limits, smallest_subnormal

GROSS = 2.0**-8  # no smaller relative error is looked for
MARGIN = 4  # over the precision that ordinary values are held to
COARSEST = 1 / 8


def leeway(stated: Tolerance, path: str, run: Run, reference: Reference, first: Reference) -> Tolerance:
    """`first` is the reference for ordinary values."""
    assert run.change.probe
    pair, ratio = reference.comparable(run).get(path), stated.max_mismatched_ratio
    if pair is None or not (pair.got.is_floating_point() or pair.got.is_complex()):
        return Tolerance(atol=stated.atol, max_mismatched_ratio=ratio)
    dtype, growth = pair.got.dtype.to_real(), run.change.probe.growth
    size, usual = _size(pair, run), _usual_size(first, path)
    asked = [stated.rtol or 0, stated.rms or 0, (stated.ulp or 0) * torch.finfo(dtype).eps]
    if stated.atol and usual:
        asked.append(stated.atol / usual)
    precision = min(COARSEST, max(precision_of(run, dtype), *asked))
    rtol = max(GROSS, MARGIN * precision)
    if pair.got.numel() < FEW_ELEMENTS:  # they may all be near zero by chance
        usual = max(usual, 1.0)
    # An error that ordinary values may have is allowed here too, and grows with the values.
    atol = max(rtol * size, growth * max(2 * precision * usual, stated.atol or 0))
    atol += max(smallest_subnormal(dtype), torch.finfo(torch.float32).smallest_normal)
    if dtype.itemsize == 1:  # float8 may have been rounded to the other neighbour
        rtol = max(rtol, 2 * torch.finfo(dtype).eps)
    return Tolerance(rtol=rtol, atol=min(atol, sys.float_info.max), max_mismatched_ratio=ratio)


def gross_error(pair: Pair, run: Run, first: Reference) -> float:
    """One so large that the output bears no likeness to its reference."""
    least = 1.0 if pair.got.numel() < FEW_ELEMENTS else 0.0
    return max(_size(pair, run), _usual_size(first, pair.path), least) / 3


def precision_of(run: Run, *others: torch.dtype) -> float:
    """That of the coarsest float dtype in the run, since a kernel may round any step to it, or of its dots."""
    dtypes = [dtype for dtype in (*others, *(each.dtype for each in run.tensors.values())) if dtype.is_floating_point]
    precision = max((RELATIVE.get(dtype, RELATIVE[torch.float16]) for dtype in dtypes), default=RELATIVE[torch.float32])
    if not (run.launches.uses_tf32 or run.launches.roundings.dots):
        return precision
    granted = granted_format(run, torch.float32, logic_is_right=True)
    return precision if granted == "float32" else max(precision, for_rounding(torch.float32, granted).worst)


def _size(pair: Pair, run: Run) -> float:
    want = pair.want[run.masks[pair.path].to(pair.want.device)] if pair.path in run.masks else pair.want
    return _rms(want, limits(pair.got.dtype.to_real())[1])


def _usual_size(first: Reference, path: str) -> float:
    for key, value in first.values.items():
        for place, part in ((key, value), *nested.leaves(key, value)):
            if place == path and part is not None:
                return _rms(as_tensor(part), sys.float_info.max)
    return 0.0


def _rms(values: torch.Tensor, highest: float) -> float:
    """Of those that the output's dtype can hold."""
    values = (values.abs() if values.is_complex() else values).double()
    if not values.numel() or not (largest := float(torch.linalg.vector_norm(values, math.inf))):
        return 0.0
    if 1e-100 < largest <= min(highest, 1e100):  # then all count, no square leaves its range, and no copy is needed
        return float(torch.linalg.vector_norm(values)) / math.sqrt(values.numel())
    sizes = values.abs()
    sizes = sizes[sizes <= highest]
    largest = float(sizes.max()) if sizes.numel() else 0.0
    return largest * math.sqrt(float((sizes / largest).square().mean())) if largest else 0.0
