"""Reductions and scans. A GPU rounds each step to bfloat16, and combines in a tree whose form the compiler chooses.

The tree here joins neighbours. Triton's interpreter goes from left to right, where a sum of ones would stall at 256.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime.interpreter import ReduceOps, ScanOps, TensorHandle

from specrun.backends.compiler_rounding import by_the_compiler
from specrun.backends.triton.narrow.arithmetic import unrounded
from specrun.backends.triton.narrow.formats import narrowed, refuse, widened
from specrun.backends.triton.state import state

_OWN_ORDER = "reductions and scans in bfloat16: a GPU takes another order, and so rounds otherwise"
_EACH_STEP = "a reduction or scan in bfloat16 rounds each step, in an order that the compiler chooses"
_CHOOSING = ("_argmin_combine", "_argmax_combine", "_elementwise_min", "_elementwise_max")
Handles = list[Any]  # one for each operand, with the axis last


def over_an_axis(original: Callable[..., Any], operation: Any, operands: Any) -> Any:
    for operand in operands:
        if operand.dtype.is_fp8():
            refuse(operand.dtype)
    if not any(operand.dtype.is_bf16() for operand in operands):
        return original(operation, operands)
    handles = [operand.handle for operand in operands]
    if _name_in_triton(operation.combine_fn).startswith(_CHOOSING):
        results = original(operation, tuple(_tensor(widened(each)) for each in handles))
        results = results if isinstance(results, list | tuple) else [results]
    else:
        by_the_compiler.causes.add(_EACH_STEP)
        if state.launches:
            state.launches.not_checked(_OWN_ORDER, code="order-of-sums", check="values")
        results = _in_a_tree(
            operation, [_without_rounding(each) for each in handles] if by_the_compiler.is_left_out else handles
        )
    return [_back_in(operand.dtype, result) for operand, result in zip(operands, results, strict=True)]


def _name_in_triton(function: Any) -> str:
    return str(function.fn.__name__) if function.fn.__module__ == tl.standard.__name__ else ""


def _without_rounding(handle: Any) -> Any:
    return TensorHandle(unrounded(handle).astype(np.float32), tl.float32) if handle.dtype.is_bf16() else handle


def _back_in(dtype: Any, result: Any) -> Any:
    if not dtype.is_bf16() or result.dtype.is_bf16():
        return result
    return tl.tensor(narrowed(result.handle.data, dtype), result.type.with_element_ty(dtype))


def _in_a_tree(operation: Any, handles: Handles) -> list[Any]:
    axis, function, rank = operation.axis, operation.combine_fn, handles[0].data.ndim
    rows = _each(handles, np.ravel if axis is None else lambda data: np.moveaxis(data, axis, -1))
    if isinstance(operation, ScanOps):
        step = -1 if operation.reverse else 1
        scanned = _scanned(function, _each(rows, lambda data: data[..., ::step]))
        results = _each(scanned, lambda data: np.ascontiguousarray(np.moveaxis(data[..., ::step], -1, axis)))
        return [_tensor(each) for each in results]
    while rows[0].data.shape[-1] > 1:
        rows = _combined(function, *_even_and_odd(rows))
    kept = (tuple(range(rank)) if axis is None else axis) if operation.keep_dims else ()
    return [operation.to_tensor(np.expand_dims(each.data[..., 0], kept), each.dtype) for each in rows]


def _scanned(function: Any, rows: Handles) -> Handles:
    """The scan of the pairs gives each odd position, and one more step the even one after it."""
    if rows[0].data.shape[-1] == 1:
        return rows
    even, odd = _even_and_odd(rows)
    at_odd = _scanned(function, _combined(function, even, odd))
    at_even = _combined(function, _each(at_odd, lambda data: np.roll(data, 1, -1)), even)
    results = _each(rows, np.copy)
    for result, evens, odds in zip(results, at_even, at_odd, strict=True):
        result.data[..., 2::2], result.data[..., 1::2] = evens.data[..., 1:], odds.data
    return results


def _combined(function: Any, left: Handles, right: Handles) -> Handles:
    if _name_in_triton(function) in ("_sum_combine", "_prod_combine"):
        return [function.fn(_tensor(left[0]), _tensor(right[0])).handle]
    # Any other may branch on its operands, so the interpreter calls it for one pair at a time.
    pairs = [TensorHandle(np.stack([x.data, y.data], -1), x.dtype) for x, y in zip(left, right, strict=True)]
    results = ReduceOps(left[0].data.ndim, function, False).generic_reduce(tuple(map(_tensor, pairs)))
    return [result.handle for result in results]


def _even_and_odd(rows: Handles) -> tuple[Handles, Handles]:
    return _each(rows, lambda data: data[..., 0::2]), _each(rows, lambda data: data[..., 1::2])


def _each(handles: Handles, change: Callable[[Any], Any]) -> Handles:
    return [TensorHandle(change(handle.data), handle.dtype.scalar) for handle in handles]


def _tensor(handle: Any) -> Any:
    return tl.tensor(handle, tl.block_type(handle.dtype.scalar, list(handle.data.shape)))
