"""What the interpreter gets wrong. The moment a kernel reaches one of these, its case is skipped with the reason.

A few faults that later Tritons have mended are mended the same way for the earlier ones.
"""

import dis
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import lru_cache
from types import CodeType
from typing import Any, NoReturn

import numpy as np
import triton.language as tl
from triton._C.libtriton import ir
from triton.runtime import interpreter
from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

from specrun.backends.triton.narrow.formats import is_narrow
from specrun.model.signals import Unsupported

_debug = False


@contextmanager
def asserting(debug: bool) -> Iterator[None]:
    global _debug
    _debug = debug
    try:
        yield
    finally:
        _debug = False


def inline_assembly(*args: Any, **kwargs: Any) -> NoReturn:
    raise Unsupported("the interpreter cannot run inline assembly")


def add(original: Callable[..., Any], builder: Any, left: Any, right: Any) -> Any:
    result = original(builder, left, right)
    if left.data.dtype == right.data.dtype == bool and np.any(result.data != left.data ^ right.data):
        raise Unsupported("the interpreter adds booleans without wrapping around")
    return result


def high_half(original: Callable[..., Any], builder: Any, left: Any, right: Any) -> Any:
    result = original(builder, left, right)
    if np.any(left.data < 0) or np.any(right.data < 0):
        unsigned = (TensorHandle(each.data.view(f"u{each.data.itemsize}"), each.dtype) for each in (left, right))
        if np.any(original(builder, *unsigned).data.view(result.data.dtype) != result.data):
            raise Unsupported("the interpreter takes umulhi of negative numbers wrongly")
    return result


def truth(original: Callable[[Any], bool], block: Any) -> bool:
    """Compiled, an `assert` looks at each element; Python takes a whole block for true."""
    caller = sys._getframe(2)  # beyond the hook's wrapper
    if block.handle.data.size == 1 or caller.f_globals.get("__name__", "").startswith(("triton.", "specrun.")):
        return original(block)
    if not _is_assert(caller.f_code, caller.f_lasti):
        raise Unsupported("the interpreter cannot take a block for true or false")
    if _debug and not block.handle.data.all():
        raise Unsupported("the interpreter ignores an assert of a block, and on a GPU this one would fire")
    return True


@lru_cache(maxsize=256)
def _is_assert(code: CodeType, offset: int) -> bool:
    following = [each for each in dis.get_instructions(code) if each.offset > offset][:3]
    return any(each.opname == "LOAD_ASSERTION_ERROR" or each.argval is AssertionError for each in following)


def dot_precision(original: Callable[..., Any], semantic: Any, precision: str) -> Any:
    """If the compiler does not know it either, the case fails there."""
    builder = semantic.builder
    if (
        isinstance(builder, InterpreterBuilder)
        and precision.lower() not in builder.options.allowed_dot_input_precisions
    ):
        raise Unsupported(f"the interpreter has no dot of the precision {precision}")
    return original(semantic, precision)


def device_assert(semantic: Any, condition: Any, message: str, mask: Any = None) -> None:
    if _debug and not np.all(condition.handle.data.astype(bool) | (False if mask is None else ~mask.handle.data)):
        raise Unsupported(f"the interpreter ignores device_assert, and on a GPU this one would fire: {message}")


def boolean_result(original: Callable[..., Any], *args: Any) -> Any:
    """Triton types a comparison like its operands, so a scalar one stops being a mask once it is broadcast."""
    result = original(*args)
    if result.data.dtype == np.bool_:
        result.dtype = tl.int1
    return result


def minimum(builder: Any, left: Any, right: Any) -> Any:
    return builder.binary_op(left, right, np.fmin)


def maximum(builder: Any, left: Any, right: Any) -> Any:
    return builder.binary_op(left, right, np.fmax)


def clamp(original: Callable[..., Any], builder: Any, value: Any, low: Any, high: Any, propagate: Any) -> Any:
    if propagate == ir.PROPAGATE_NAN.NONE:
        return builder.create_minnumf(builder.create_maxnumf(value, low), high)
    return original(builder, value, low, high, propagate)


def fused(original: Callable[..., Any], builder: Any, *operands: Any) -> Any:
    """Rounded once: in float64, which holds any narrower product, and for float64 itself in fractions."""
    result = original(builder, *operands)
    if is_narrow(result.dtype) or hasattr(interpreter._interpreter, "fma_fp32"):
        return result
    x, y, z = (each.data.astype(np.float64) for each in operands)
    fused = np.vectorize(_fused_exactly, [np.float64])(x, y, z) if result.dtype.is_fp64() else x * y + z
    return TensorHandle(fused.astype(result.data.dtype), result.dtype)


def _fused_exactly(x: float, y: float, z: float) -> float:
    if not (x and y and math.isfinite(x) and math.isfinite(y)):
        return x * y + z
    if not math.isfinite(z):
        return z
    try:
        return float(Fraction(x) * Fraction(y) + Fraction(z))
    except OverflowError:
        return x * y + z
