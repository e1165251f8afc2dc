"""Between numbers and the bit patterns of bfloat16 and float8. In NumPy, since a call's torch may be intercepted."""

from functools import cache
from typing import Any, NoReturn

import numpy as np
import triton.language as tl
from triton.runtime.interpreter import TensorHandle

from specrun.model.dtypes import DType
from specrun.model.signals import Unsupported

BFLOAT16_NAN = 0x7FFF
_FLOAT8_NAN = 0x7F
_NARROW = frozenset(name for name in tl.dtype.FP_TYPES if name == "bf16" or name.startswith("fp8"))
_LARGEST_FLOAT8 = {"fp8e4nv": 0x7E, "fp8e5": 0x7B}  # the other kinds are not NVIDIA's


def is_narrow(dtype: Any) -> bool:
    return dtype.scalar.name in _NARROW


def spelled(dtype: Any) -> str:
    return str(DType.parse(dtype.scalar.name) or dtype.scalar.name)


def refuse(dtype: Any) -> NoReturn:
    raise Unsupported(f"the interpreter cannot compute in {spelled(dtype)}")


def numbers(handle: Any) -> Any:
    """What a block holds. float32 has room for each narrow value."""
    dtype = handle.dtype.scalar
    if dtype.is_bf16():
        return (handle.data.astype(np.uint32) << 16).view(np.float32)
    return _float8_values(dtype)[handle.data] if is_narrow(dtype) else handle.data


def widened(handle: Any) -> Any:
    return TensorHandle(numbers(handle), tl.float32) if is_narrow(handle.dtype) else handle


def narrowed(values: Any, dtype: Any) -> Any:
    """Rounded once, to the nearest and from a tie to the even one."""
    single, dtype = _in_float32(np.asarray(values)), dtype.scalar
    return TensorHandle(_bfloat16_bits(single) if dtype.is_bf16() else _float8_bits(single, dtype), dtype)


def rounded_to_odd(nearest: Any, excess: Any) -> Any:
    """Keeps in the last bit that something was lost, so that rounding again gives what rounding once would.

    `excess` is the true value less `nearest`; only its sign counts.
    """
    is_even = nearest.view(f"u{nearest.itemsize}") & 1 == 0
    other = np.nextafter(nearest, np.copysign(np.inf, excess).astype(nearest.dtype))
    return np.where(is_even & (np.abs(excess) > 0), other, nearest)


def _in_float32(values: Any) -> Any:
    if values.dtype.kind in "iu" and values.itemsize == 8:
        # Beyond 2^53 float64 would round. Its bit 11 stands for all lower ones instead.
        low = values & 0x7FF
        values = np.where(np.abs(values.astype(np.float64)) < 2**53, values, (values - low) | (low + 0x7FF) & 0x800)
    if np.can_cast(values.dtype, np.float32):
        return values.astype(np.float32, copy=False)
    double = values.astype(np.float64, copy=False)
    single = double.astype(np.float32)
    return rounded_to_odd(single, double - single)


def _bfloat16_bits(values: Any) -> Any:
    bits = values.view(np.uint32)
    nearest = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return np.where(np.isnan(values), BFLOAT16_NAN, nearest).astype(np.uint16)


def _float8_bits(values: Any, dtype: Any) -> Any:
    """A GPU saturates: what is too large, even infinity, becomes the largest finite value."""
    steps = _float8_values(dtype)[: _LARGEST_FLOAT8[dtype.name] + 1]
    halfway, sizes = (steps[:-1] + steps[1:]) / 2, np.abs(values)
    below, above = np.searchsorted(halfway, sizes, "left"), np.searchsorted(halfway, sizes, "right")
    bits = np.where(below & 1, above, below) | np.signbit(values) << 7  # the two differ only at a tie
    return np.where(np.isnan(values), _FLOAT8_NAN, bits).astype(np.uint8)


@cache
def _float8_values(dtype: Any) -> Any:
    """By bit pattern."""
    if dtype.name not in _LARGEST_FLOAT8:
        refuse(dtype)
    digits = dtype.fp_mantissa_width
    exponent, fraction = np.divmod(np.arange(128), 2**digits)
    sizes = np.ldexp(fraction / 2**digits + (exponent > 0), np.maximum(exponent, 1) - dtype.exponent_bias)
    beyond = _LARGEST_FLOAT8[dtype.name] + 1
    sizes[beyond:] = np.nan
    if dtype.is_fp8e5():
        sizes[beyond] = np.inf
    return np.concatenate([sizes, -sizes]).astype(np.float32)
