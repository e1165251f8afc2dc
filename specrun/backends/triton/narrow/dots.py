"""Matrix products. Tensor cores multiply exactly, and add up in the dtype of the result."""

from collections.abc import Callable
from typing import Any

import numpy as np
from triton._C.libtriton import ir
from triton.runtime.interpreter import TensorHandle

from specrun.backends.triton.narrow.formats import is_narrow, numbers, widened
from specrun.backends.triton.narrow.noting import computed, is_rounded_float8
from specrun.backends.triton.state import state
from specrun.backends.triton.widening import format_of

IMPRECISE_STEPS_ON_SM_90 = 2**30  # the default of max_num_imprecise_acc there
# With fewer rows or steps than one instruction of sm_90 has, the compiler takes an older one, which is precise.
_ROWS, _STEPS = 64, 32


def dot(original: Callable[..., Any], builder: Any, left: Any, right: Any, total: Any, *options: Any) -> Any:
    precision, imprecise_steps = options
    is_tf32 = left.dtype.scalar.is_fp32() and precision == ir.INPUT_PRECISION.TF32
    if state.launches and (operands := "tf32" if is_tf32 else format_of(left.dtype)):
        state.launches.roundings.dots.add(operands)
        state.launches.roundings.float8_operand |= is_rounded_float8(left) or is_rounded_float8(right)
        state.launches.uses_tf32 |= is_tf32
    if state.launches and left.dtype.scalar.is_int():
        state.launches.roundings.integer_dots = True
    if is_tf32:
        left, right = _in_tf32(left), _in_tf32(right)
    is_imprecise = left.dtype.scalar.is_fp8() and left.data.shape[-2] >= _ROWS and imprecise_steps >= _STEPS
    if is_imprecise and state.launches:
        state.launches.not_checked(
            "float8 dot: an H100 or H200 adds up its products with fewer bits than float32 has",
            code="float8-dot",
            check="values",
        )
    return computed(original(builder, widened(left), widened(right), total, *options), total)


def _in_tf32(operand: Any) -> Any:
    """Triton hands the tensor cores a float32 as it is, and they ignore its low 13 bits."""
    cut = (np.ascontiguousarray(operand.data).view(np.uint32) & np.uint32(0xFFFFE000)).view(np.float32)
    return TensorHandle(np.where(np.isnan(operand.data), operand.data, cut), operand.dtype)


def scaled_operand(original: Callable[..., Any], operand: Any) -> Any:
    """Triton's `dot_scaled` takes a bfloat16 through float16, which lacks its range."""
    return numbers(operand) if is_narrow(operand.dtype) else original(operand)
