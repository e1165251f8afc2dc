"""Matrix products. Tensor cores multiply exactly, and add up in the dtype of the result."""

from collections.abc import Callable
from typing import Any

from triton.runtime import interpreter

from specrun.backends.triton.narrow.formats import is_narrow, numbers, widened
from specrun.backends.triton.state import state, wrap

IMPRECISE_STEPS_ON_SM_90 = 2**30  # the default of max_num_imprecise_acc there
# With fewer rows or steps than one instruction of sm_90 has, the compiler takes an older one, which is precise.
_ROWS, _STEPS = 64, 32


def install() -> None:
    wrap(interpreter.InterpreterBuilder, "create_dot", _dot)
    if hasattr(interpreter, "_mxfp_value_handle_to_float32"):
        wrap(interpreter, "_mxfp_value_handle_to_float32", _scaled_operand)


def _dot(original: Callable[..., Any], builder: Any, left: Any, right: Any, total: Any, *options: Any) -> Any:
    _, imprecise_steps = options
    is_imprecise = left.dtype.scalar.is_fp8() and left.data.shape[-2] >= _ROWS and imprecise_steps >= _STEPS
    if is_imprecise and state.launches:
        state.launches.not_checked("float8 dot: an H100 or H200 adds up its products with fewer bits than float32 has")
    return original(builder, widened(left), widened(right), total, *options)


def _scaled_operand(original: Callable[..., Any], operand: Any) -> Any:
    """Triton's `dot_scaled` takes a bfloat16 through float16, which lacks its range."""
    return numbers(operand) if is_narrow(operand.dtype) else original(operand)
