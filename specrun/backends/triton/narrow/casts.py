"""Casts and constants."""

from collections.abc import Callable
from typing import Any

import numpy as np
import triton.language as tl
from triton._C.libtriton import ir
from triton.runtime.interpreter import TensorHandle

from specrun.backends.compiler_rounding import by_the_compiler
from specrun.backends.triton.narrow.formats import is_narrow, narrowed, numbers, spelled, widened
from specrun.backends.triton.state import state
from specrun.model.signals import Unsupported

# The compiler's front end takes other pairs too, but its back end stops at them.
_TOWARD_ZERO = {("fp32", "fp16"), ("fp32", "bf16"), ("fp32", "fp8e5")}
_BESIDE_FLOAT8 = ("fp16", "bf16", "fp32")


def cast(original: Callable[..., Any], builder: Any, source: Any, to: Any, rounding: Any = None) -> Any:
    given, to = source.dtype.scalar, to.scalar
    if rounding == ir.ROUNDING_MODE.RTZ:
        return _toward_zero(source, to)
    if not is_narrow(given) and not is_narrow(to):
        return original(builder, source, to) if rounding is None else original(builder, source, to, rounding)
    if (given.is_fp8() and to.name not in _BESIDE_FLOAT8) or (to.is_fp8() and given.name not in _BESIDE_FLOAT8):
        raise Unsupported(f"the compiler has no cast of {spelled(given)} to {spelled(to)}; go through float32")
    values = numbers(source)
    if given.is_fp8e5() and to.is_bf16() and not np.isfinite(values).all():
        raise Unsupported("a GPU may turn an infinity or a NaN of float8_e5m2 into a finite bfloat16")
    if not is_narrow(to):
        return builder.cast_impl(widened(source), to)
    result = narrowed(values, to)
    is_constant = to.is_fp8() and rounding is None  # any other cast to float8 names its rounding
    if is_constant and not np.array_equal(numbers(result), values, equal_nan=True):
        raise Unsupported(f"the compiler cannot round the constant {values.flat[0]:g} to {spelled(to)}")
    return result


def _toward_zero(source: Any, to: Any) -> Any:
    if state.launches:
        state.launches.roundings.truncates = True
    if (source.dtype.scalar.name, to.name) not in _TOWARD_ZERO:
        raise Unsupported(
            f"the compiler has no cast of {spelled(source.dtype)} to {spelled(to)} that rounds toward zero"
        )
    if to.is_fp8e5():  # the upper half of a float16
        return TensorHandle((_toward_zero(source, tl.float16).data.view(np.uint16) >> 8).astype(np.uint8), to)
    nearest = narrowed(source.data, to) if to.is_bf16() else TensorHandle(source.data.astype(np.float16), to)
    is_too_large = np.abs(numbers(nearest)) > np.abs(source.data)
    return TensorHandle((nearest.data.view(np.uint16) - is_too_large).view(nearest.data.dtype), to)


def constant(builder: Any, value: float) -> Any:
    """The compiler makes it from text with six decimal places."""
    single = np.array([value], np.float32)
    meant, compiled = narrowed(single, tl.bfloat16), narrowed([float(f"{single[0]:.6f}")], tl.bfloat16)
    if meant.data != compiled.data:
        change = f"{value:g} becomes {numbers(compiled)[0]:.3g}"
        by_the_compiler.causes.add(f"the compiler keeps six decimal places of a bfloat16 constant, so that {change}")
    return meant if by_the_compiler.is_left_out else compiled
