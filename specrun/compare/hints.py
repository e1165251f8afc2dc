"""What the size and the pattern of wrong floats suggest. Only a run without rounding can name their cause."""

import math
from typing import NamedTuple

import torch

from specrun.compare.errors import Errors
from specrun.compare.tolerance import RELATIVE, Tolerance, spacing
from specrun.model.notes import Advice
from specrun.tensors.convert import paired_pieces

TF32_ERRORS = (2.0**-14, 2.0**-9)  # RMS error over RMS value, when products keep 10 bits of mantissa
# The largest error, over the size of the element plus the output's RMS, that rounding may still explain.
_ROUNDING = {torch.bfloat16: 2.0**-5, torch.float16: 2.0**-6, torch.float32: 2.0**-11, torch.float64: 2.0**-36}
_ROUNDING_IN_TF32 = 2.0**-7
PATTERN_ELEMENTS = 16  # fewer show no pattern
OUTLIER = 30  # times the median error
MOST_ULPS_SHOWN = 100
_ENOUGH_FOR_A_MEDIAN = 2**16  # elements


class _Shape(NamedTuple):
    """Of the errors of the finite elements."""

    largest: float  # over the size of the element plus the output's RMS
    median: float  # likewise
    ulps: float
    systematic: float  # the share of the squared error that one factor and one offset explain


def hints_for(got: torch.Tensor, want: torch.Tensor, errors: Errors, tolerance: Tolerance, tf32: bool) -> list[Advice]:
    """The tensors are flat. `tf32`: the kernel may have a dot in TF32."""
    if not got.double().any():
        return [Advice("all-zero", "every element is zero")]
    shape, hints = _shape_of(got, want, errors), []
    could_be_tf32 = tf32 and got.dtype == torch.float32 and TF32_ERRORS[0] < errors.relative_rms < TF32_ERRORS[1]
    if _is_large(shape, got, could_be_tf32):
        return []
    if pattern := _pattern(shape, got, could_be_tf32):
        return [pattern]
    if could_be_tf32:
        text = 'the error looks like TF32, the default of a float32 tl.dot; input_precision="ieee" avoids it'
        hints.append(Advice("tf32", text))
    offer = f"rtol={_rounded_up(shape.largest)} atol={_rounded_up(shape.largest * errors.scale.rms)}"
    if tolerance.ulp or shape.ulps < MOST_ULPS_SHOWN:
        offer += f", or ulp={math.ceil(shape.ulps)}"
    return [*hints, _offered(offer)]


def hints_on_the_whole(got: torch.Tensor, want: torch.Tensor, errors: Errors) -> tuple[Advice, ...]:
    shape = _shape_of(got, want, errors)
    if _is_large(shape, got, is_tf32=False):
        return ()
    return (_pattern(shape, got, is_tf32=False) or _offered(f"rms={_rounded_up(errors.relative_rms)}"),)


def _offered(tolerance: str) -> Advice:
    return Advice("widen-tolerance", f"if an error of this size is acceptable, it would pass with {tolerance}")


def _is_large(shape: _Shape, got: torch.Tensor, is_tf32: bool) -> bool:
    return shape.ulps > 1 and shape.largest > (_ROUNDING_IN_TF32 if is_tf32 else _ROUNDING.get(got.dtype, 0.0))


def _pattern(shape: _Shape, got: torch.Tensor, is_tf32: bool) -> Advice | None:
    """An error with a pattern is worth understanding, so no wider tolerance is offered for it."""
    if shape.ulps <= 1 or len(got) < PATTERN_ELEMENTS:
        return None
    # TF32 cuts its operands off, and so errs toward zero; but a good part of its error is noise too.
    if shape.systematic > (0.95 if is_tf32 else 0.5):
        return Advice("common-factor", "the output is off by a common factor or offset")
    if shape.largest > max(OUTLIER * shape.median, RELATIVE.get(got.dtype, 0.0)):
        return Advice("few-outliers", "most elements are far more exact than the wrong ones")
    return None


def _shape_of(got: torch.Tensor, want: torch.Tensor, errors: Errors) -> _Shape:
    """The largest errors are of all elements; the pattern is that of the piece with the largest."""
    shapes = [_shape_of_piece(*piece, errors.scale.rms) for piece in paired_pieces(got, want)]
    return max(shapes)._replace(ulps=max(shape.ulps for shape in shapes))


def _shape_of_piece(got: torch.Tensor, want: torch.Tensor, rms: float) -> _Shape:
    right = want.double().nan_to_num(0.0, 0.0, 0.0)
    error = (got.double() - want.double()).nan_to_num(0.0, 0.0, 0.0)
    relative = (error.abs() / (right.abs() + rms)).nan_to_num(0.0)
    ulps = float((error.abs() / spacing(right.abs(), got.dtype)).max())
    some = slice(None, None, len(got) // _ENOUGH_FOR_A_MEDIAN | 1)  # an odd step meets all columns of most tensors
    median = relative[some][right[some] != 0].median().nan_to_num(0.0)  # an exact zero is seldom computed
    return _Shape(float(relative.max()), float(median), ulps, _explained_by_a_line(right, error))


def _explained_by_a_line(right: torch.Tensor, error: torch.Tensor) -> float:
    error, right = error / error.abs().max(), right / right.abs().max()
    centred = right - right.mean()
    by_factor = (centred.dot(error) ** 2 / centred.dot(centred)).nan_to_num(0.0)
    by_offset = error.sum() ** 2 / len(error)
    return float(((by_factor + by_offset) / error.dot(error)).nan_to_num(0.0))


def _rounded_up(value: float) -> str:
    return f"{value * 1.06:.2g}"
