"""Elementwise operations, and what a kernel prints or branches on."""

from collections.abc import Callable
from typing import Any

import numpy as np
import triton.language as tl
from triton import knobs
from triton.runtime.interpreter import TensorHandle

from specrun.backends.triton.narrow.formats import is_narrow, narrowed, numbers, refuse, rounded_to_odd, widened

_PRODUCT = "specrun.product"  # the attribute in which a product keeps its value from before the rounding
_fuses = True


def fuse_if(asked: bool | None) -> None:
    global _fuses
    is_forbidden = getattr(knobs.language, "force_disable_fp_fusion", False)
    _fuses = not is_forbidden and (knobs.language.default_fp_fusion if asked is None else asked)


def unrounded(handle: Any) -> Any:
    """What an addition sees of a bfloat16: the compiler fuses it with the product that made it."""
    return handle.attr[_PRODUCT] if _PRODUCT in handle.attr else _wide(handle)


def _wide(handle: Any) -> Any:
    """No GPU computes in float8; the compiler's back end stops at it."""
    if not handle.dtype.scalar.is_bf16():
        refuse(handle.dtype)
    return numbers(handle).astype(np.float64)


def binary(original: Callable[..., Any], builder: Any, left: Any, right: Any, operation: Any) -> Any:
    if not is_narrow(left.dtype):
        return original(builder, left, right, operation)
    if operation in (np.divide, np.fmod):  # the operators widen first; only Triton 3.6's fdiv gets here
        refuse(left.dtype)
    if operation in (np.add, np.subtract):
        # Of two products the first is fused here. The compiler may pick the other.
        x, y = unrounded(left), _wide(right) if _PRODUCT in left.attr else unrounded(right)
        return _sum(x, y if operation is np.add else -y)
    exact = operation(_wide(left), _wide(right))
    if exact.dtype == np.bool_:
        return TensorHandle(exact, tl.int1)
    result = narrowed(exact, tl.bfloat16)
    if operation is np.multiply and _fuses:
        result.set_attr(_PRODUCT, exact)
    return result


def _sum(x: Any, y: Any) -> Any:
    """Even float64 may lose the small term that decides a tie. Knuth's two-sum finds what was lost."""
    total = x + y
    of_y = total - x
    return narrowed(rounded_to_odd(total, (x - (total - of_y)) + (y - of_y)), tl.bfloat16)


def unary(original: Callable[..., Any], builder: Any, operand: Any, operation: Any) -> Any:
    if not is_narrow(operand.dtype):
        return original(builder, operand, operation)
    result = narrowed(operation(_wide(operand)), tl.bfloat16)
    if operation is np.negative and _PRODUCT in operand.attr:
        result.set_attr(_PRODUCT, -unrounded(operand))
    return result


def fma(original: Callable[..., Any], builder: Any, x: Any, y: Any, z: Any) -> Any:
    return _sum(_wide(x) * _wide(y), _wide(z)) if is_narrow(z.dtype) else original(builder, x, y, z)


def clamp(original: Callable[..., Any], builder: Any, value: Any, low: Any, high: Any, propagate: Any) -> Any:
    if not is_narrow(value.dtype):
        return original(builder, value, low, high, propagate)
    operands = (TensorHandle(_wide(each), tl.float64) for each in (value, low, high))
    return narrowed(builder.create_clampf(*operands, propagate).data, tl.bfloat16)


def device_print(
    original: Callable[..., None], builder: Any, prefix: str, is_hex: bool, values: Any, *rest: Any
) -> None:
    original(builder, prefix, is_hex, values if is_hex else [widened(each) for each in values], *rest)


def as_repr(block: Any) -> str:
    return repr(numbers(block.handle))


def as_str(block: Any) -> str:
    return str(numbers(block.handle))


def truth(block: Any) -> bool:
    """The bits of -0.0 are not zero."""
    return bool(block.handle.data.size != 1 or numbers(block.handle))
