"""The bit patterns that stand in guard zones and, as poison, in what is yet to be written."""

from functools import cache

import torch

from specrun.model.change import Fill
from specrun.tensors.convert import bits_of, is_coded
from specrun.tensors.values import limits

# Signalling NaNs: arithmetic quiets them, so what is computed from a mark never equals one.
_SIGNALLING_NAN = {
    torch.float16: 0x7D50,
    torch.bfloat16: 0x7F90,
    torch.float32: 0x7FA5_5A50,
    torch.float64: 0x7FF5_A55A_A55A_A550,
}
_MARKS = 15  # distinct guard marks; the sixteenth is the poison


def poison_bits(dtype: torch.dtype, fill: Fill) -> int:
    return _bits(dtype, fill, 0)


def guard_bits(dtype: torch.dtype, fill: Fill, tensor_number: int) -> int:
    """Tensors get different marks, or copying one's guard zone onto another's would change nothing."""
    return _bits(dtype, fill, 1 + tensor_number % _MARKS)


@cache
def _bits(dtype: torch.dtype, fill: Fill, mark: int) -> int:
    if is_coded(dtype):
        dtype = torch.uint8
    if fill is Fill.MARKED:
        return _marked(dtype, mark)
    lowest, highest = limits(dtype)
    value = {Fill.HIGH: highest, Fill.LOW: lowest, Fill.ZERO: 0}[fill]
    return int(bits_of(torch.tensor(value, dtype=dtype)))


def _marked(dtype: torch.dtype, mark: int) -> int:
    if dtype in _SIGNALLING_NAN:
        return _SIGNALLING_NAN[dtype] + mark
    if dtype.is_floating_point:  # float8 has too few NaNs to tell tensors apart, so guards are large and finite
        return _bits(dtype, Fill.HIGH, 0) - mark if mark else int(bits_of(torch.tensor(float("nan")).to(dtype)))
    # Odd, so that no small multiple wraps around to zero.
    return int.from_bytes(b"\x5a" * (dtype.itemsize - 1) + bytes([0x41 + 2 * mark]))
