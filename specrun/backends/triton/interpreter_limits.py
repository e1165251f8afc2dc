"""What the interpreter gets wrong. The moment a kernel reaches one of these, its case is skipped with the reason.

A few faults that later Tritons have mended are mended the same way for the earlier ones.
"""

import dis
import inspect
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import lru_cache
from types import CodeType
from typing import Any, NoReturn

import numpy as np
import torch
import triton.language as tl
from triton._C.libtriton import ir
from triton.language.extra import libdevice
from triton.language.semantic import TritonSemantic
from triton.runtime import interpreter
from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

from specrun.backends.triton.state import wrap
from specrun.backends.wrapping import patch
from specrun.model.dtypes import DTYPES
from specrun.model.signals import Unsupported
from specrun.tensors.convert import bits_of, rounded

_IN_TORCH = {getattr(tl, dtype.in_triton[3:]).name: getattr(torch, name) for name, dtype in DTYPES.items()}
_debug = False


def install() -> None:
    for name in ("binary_op", "unary_op", "create_fma", "create_dot", "create_atomic_rmw", "create_clampf"):
        wrap(InterpreterBuilder, name, _arithmetic)
    wrap(interpreter.ReduceOps, "apply_impl", _reduction)
    wrap(interpreter.ScanOps, "apply_impl", _reduction)
    wrap(InterpreterBuilder, "create_add", _sum)
    wrap(InterpreterBuilder, "create_umulhi", _high_half)
    wrap(interpreter, "_patch_lang_tensor", _refuse_truth_of_blocks)
    wrap(InterpreterBuilder, "cast_impl", _cast)
    wrap(InterpreterBuilder, "create_fp_to_fp", _cast)
    wrap(InterpreterBuilder, "create_descriptor_load", _descriptor_load)
    if hasattr(InterpreterBuilder, "create_tensor_pointer_load"):
        wrap(InterpreterBuilder, "create_tensor_pointer_load", _block_pointer_load)
    wrap(TritonSemantic, "_str_to_dot_input_precision", _dot_precision)
    wrap(TritonSemantic, "device_assert", _device_assert)
    wrap(InterpreterBuilder, "create_inline_asm", _refusal("inline assembly"))
    wrap(InterpreterBuilder, "create_extern_elementwise", _refusal("external functions"))
    for name, _ in inspect.getmembers(libdevice, inspect.isfunction):
        wrap(libdevice, name, _refusal(f"libdevice.{name}"))
    _mend_as_later_versions_do()


@contextmanager
def asserting(debug: bool) -> Iterator[None]:
    global _debug
    _debug = debug
    try:
        yield
    finally:
        _debug = False


def _refusal(what: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise Unsupported(f"the interpreter cannot run {what}")

    return refuse


def _held_as_bits(dtype: Any) -> bool:
    """NumPy lacks these dtypes, so the interpreter holds their bit patterns in integers."""
    return bool(dtype.scalar.is_bf16() or dtype.scalar.is_fp8())


def _spelled(dtype: Any) -> str:
    return str(_IN_TORCH.get(dtype.scalar.name, dtype.scalar.name)).removeprefix("torch.")


def _refuse_bit_patterns(dtype: Any) -> None:
    if _held_as_bits(dtype):
        raise Unsupported(f"the interpreter cannot compute in {_spelled(dtype)}")


def _arithmetic(original: Callable[..., Any], builder: Any, *args: Any) -> Any:
    for operand in args:
        if isinstance(operand, TensorHandle):
            _refuse_bit_patterns(operand.dtype)
    return original(builder, *args)


def _sum(original: Callable[..., Any], builder: Any, left: Any, right: Any) -> Any:
    result = original(builder, left, right)
    if left.data.dtype == right.data.dtype == bool and np.any(result.data != left.data ^ right.data):
        raise Unsupported("the interpreter adds booleans without wrapping around")
    return result


def _high_half(original: Callable[..., Any], builder: Any, left: Any, right: Any) -> Any:
    result = original(builder, left, right)
    if np.any(left.data < 0) or np.any(right.data < 0):
        unsigned = (TensorHandle(each.data.view(f"u{each.data.itemsize}"), each.dtype) for each in (left, right))
        if np.any(original(builder, *unsigned).data.view(result.data.dtype) != result.data):
            raise Unsupported("the interpreter takes umulhi of negative numbers wrongly")
    return result


def _refuse_truth_of_blocks(original: Callable[..., None], tensor: Any, scope: Any) -> None:
    """Compiled, `and`, `or`, `not`, `min` and `max` work on each element; Python takes a whole block for true."""
    original(tensor, scope)
    truth = tensor.__bool__

    def checked(block: Any) -> Any:
        caller = sys._getframe(1)
        if block.handle.data.size == 1 or caller.f_globals.get("__name__", "").startswith(("triton.", "specrun.")):
            return truth(block)
        if not _is_assert(caller.f_code, caller.f_lasti):
            raise Unsupported("the interpreter cannot apply Python's and, or, not, min or max to a block")
        if _debug and not block.handle.data.all():
            raise Unsupported("the interpreter ignores an assert of a block, and on a GPU this one would fire")
        return True

    scope.set_attr(tensor, "__bool__", checked)


@lru_cache(maxsize=256)
def _is_assert(code: CodeType, offset: int) -> bool:
    following = [each for each in dis.get_instructions(code) if each.offset > offset][:3]
    return any(each.opname == "LOAD_ASSERTION_ERROR" or each.argval is AssertionError for each in following)


def _reduction(original: Callable[..., Any], operation: Any, operands: Any) -> Any:
    for operand in operands:
        _refuse_bit_patterns(operand.dtype)
    return original(operation, operands)


def _cast(original: Callable[..., Any], builder: Any, source: Any, to: Any, *rounding: Any) -> Any:
    """Many such casts come out right, as that of a zero does; those may go on."""
    if source.dtype.scalar.is_bf16() and to.scalar.is_fp32():  # exact, and the interpreter's own way is slow
        return TensorHandle((source.data.astype(np.uint32) << 16).view(np.float32), tl.float32)
    result = original(builder, source, to, *rounding)
    toward_zero = ir.ROUNDING_MODE.RTZ in rounding
    if (toward_zero or _held_as_bits(source.dtype) or _held_as_bits(to)) and not _is_right(source, result, toward_zero):
        raise Unsupported(f"the interpreter casts {_spelled(source.dtype)} to {_spelled(to)} wrongly")
    return result


def _is_right(source: Any, result: Any, toward_zero: bool) -> bool:
    if source.dtype.scalar.name not in _IN_TORCH or result.dtype.scalar.name not in _IN_TORCH:
        return False
    exact, got = _in_torch(source).double(), _in_torch(result)
    want = rounded(exact, got.dtype)
    if toward_zero:
        too_large = want.double().abs() > exact.abs()
        want = (bits_of(want) - too_large.to(bits_of(want).dtype)).view(got.dtype)
    overflows = got.dtype.itemsize == 1 and got.is_floating_point() and (exact.abs() > torch.finfo(got.dtype).max).any()
    return not overflows and bool(((bits_of(got) == bits_of(want)) | (got.double().isnan() & exact.isnan())).all())


def _in_torch(handle: Any) -> torch.Tensor:
    return torch.from_numpy(np.array(handle.data).reshape(-1)).view(_IN_TORCH[handle.dtype.scalar.name])


def _descriptor_load(original: Callable[..., Any], builder: Any, descriptor: Any, *args: Any, **kwargs: Any) -> Any:
    return _rightly_padded(original(builder, descriptor, *args, **kwargs), descriptor.padding)


def _block_pointer_load(original: Callable[..., Any], builder: Any, *args: Any) -> Any:
    _, _, padding, *_ = args
    return _rightly_padded(original(builder, *args), padding)


def _rightly_padded(block: Any, padding: Any) -> Any:
    if padding == ir.PADDING_OPTION.PAD_NAN and _held_as_bits(block.dtype):
        raise Unsupported(f"the interpreter cannot pad {_spelled(block.dtype)} with NaN")
    return block


def _dot_precision(original: Callable[..., Any], semantic: Any, precision: str) -> Any:
    """If the compiler does not know it either, the case fails there."""
    builder = semantic.builder
    if (
        isinstance(builder, InterpreterBuilder)
        and precision.lower() not in builder.options.allowed_dot_input_precisions
    ):
        raise Unsupported(f"the interpreter has no dot of the precision {precision}")
    return original(semantic, precision)


def _device_assert(original: Any, semantic: Any, condition: Any, message: str, mask: Any = None) -> None:
    if _debug and not np.all(condition.handle.data.astype(bool) | (False if mask is None else ~mask.handle.data)):
        raise Unsupported(f"the interpreter ignores device_assert, and on a GPU this one would fire: {message}")


def _mend_as_later_versions_do() -> None:
    builder = InterpreterBuilder
    patch(builder, "create_minnumf", lambda self, left, right: self.binary_op(left, right, np.fmin))
    patch(builder, "create_maxnumf", lambda self, left, right: self.binary_op(left, right, np.fmax))
    wrap(builder, "create_clampf", _clamp)
    wrap(interpreter, "_patch_lang_tensor", _allow_run_time_ranges)
    if not hasattr(interpreter._interpreter, "fma_fp32"):
        wrap(builder, "create_fma", _fused)
    patch(tl.condition, "__bool__", lambda self: bool(self.condition))
    if not hasattr(builder, "get_bf16"):
        patch(builder, "get_bf16", lambda self, value: self.cast_impl(self.get_fp32(value), tl.bfloat16))


def _clamp(original: Callable[..., Any], builder: Any, value: Any, low: Any, high: Any, propagate: Any) -> Any:
    if propagate == ir.PROPAGATE_NAN.NONE:
        return builder.create_minnumf(builder.create_maxnumf(value, low), high)
    return original(builder, value, low, high, propagate)


def _fused(original: Callable[..., Any], builder: Any, *operands: Any) -> Any:
    """Rounded once: in float64, which holds any narrower product, and for float64 itself in fractions."""
    result = original(builder, *operands)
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


def _allow_run_time_ranges(original: Callable[..., None], tensor: Any, scope: Any) -> None:
    """NumPy 2.4 no longer turns an array of one element into an integer, as `range(n)` needs."""
    original(tensor, scope)
    scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.item()))
