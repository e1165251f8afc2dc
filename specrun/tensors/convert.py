"""Conversions between Python's, NumPy's and torch's values, and between dtypes."""

from collections.abc import Iterator

import numpy as np
import torch

from specrun.model.dtypes import CODED

PIECE = 2**24  # elements that are worked on at a time, so that their float64 copies stay small
_INTEGER_OF_SIZE = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def is_coded(dtype: torch.dtype) -> bool:
    """See `coded.py`."""
    return name_of(dtype) in CODED


def integer_like(dtype: torch.dtype) -> torch.dtype:
    return _INTEGER_OF_SIZE[dtype.itemsize]


def bits_of(tensor: torch.Tensor) -> torch.Tensor:
    """The same memory as integers, on which torch has every operation and NaN equals itself."""
    return tensor.view(integer_like(tensor.dtype))


def paired_pieces(one: torch.Tensor, other: torch.Tensor) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Of two tensors with equally many elements."""
    return zip(torch.split(one.reshape(-1), PIECE), torch.split(other.reshape(-1), PIECE), strict=True)


def are_identical(one: torch.Tensor, other: torch.Tensor) -> bool:
    """Bit for bit, or for complex numbers in value."""
    if (one.dtype, one.device) != (other.dtype, other.device):
        return False
    return torch.equal(one, other) if one.is_complex() else torch.equal(bits_of(one), bits_of(other))


def count_of(mask: torch.Tensor) -> torch.Tensor:
    """How many are true. On a GPU torch makes an int64 of each, so a large mask is counted a piece at a time."""
    if mask.numel() <= PIECE:
        return mask.sum()
    return torch.stack([piece.sum() for piece in mask.reshape(-1).split(PIECE)]).sum()  # type: ignore[no-untyped-call]


def as_tensor(value: object) -> torch.Tensor:
    """Python's floats and integers keep all their digits."""
    if isinstance(value, torch.Tensor):
        return value
    if isinstance(value, tuple | list) and any(isinstance(item, torch.Tensor) for item in value):
        parts = [as_tensor(item) for item in value]
        if len({part.dtype for part in parts}) > 1:  # torch would put 2049 beside a float16 into float16
            parts = [widened(part) for part in parts]
        return torch.stack([part.to(parts[0].device) for part in parts])
    if callable(value):
        raise TypeError("it is a function; call it, as in normal()")
    array = np.array(value, order="C")
    if array.dtype.kind == "f" and isinstance(value, tuple | list):
        array = _unsigned_if_whole(value, array)
    if array.dtype.name == "bfloat16" or array.dtype.name.startswith("float8"):
        return torch.from_numpy(array.astype(np.float32)).to(getattr(torch, array.dtype.name))
    if array.dtype.kind not in "biuf":
        raise TypeError(f"expected real numbers or a tensor, got {value!r:.60}")
    return torch.from_numpy(array.view(array.dtype.name))


def _unsigned_if_whole(value: object, floats: np.ndarray) -> np.ndarray:
    """NumPy turns a list of integers on both sides of 2^63 into floats, and loses their low bits."""
    items = np.array(value, dtype=object)
    if items.size and all(isinstance(item, int) for item in items.flat):
        return np.array([item % 2**64 for item in items.flat], dtype=np.uint64).reshape(items.shape)
    return floats


def widened(tensor: torch.Tensor) -> torch.Tensor:
    """A copy with floats as float64 and integers as int64."""
    if tensor.dtype == torch.bool or tensor.is_complex() or is_coded(tensor.dtype):
        return tensor.clone()
    return tensor.to(torch.float64 if tensor.is_floating_point() else torch.int64, copy=True)


def moved(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """`tensor.to(device)`, but an expanded tensor stays one."""
    return tensor if tensor.device == device else without_repeats(tensor).to(device).expand(tensor.shape)


def without_repeats(tensor: torch.Tensor) -> torch.Tensor:
    """Of each dimension with a stride of 0, just the first element."""
    if tensor.layout != torch.strided or 0 not in tensor.stride():
        return tensor
    return tensor[tuple(slice(None) if stride else slice(1) for stride in tensor.stride())]


def rounded(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """`tensor.to(dtype)`, but rounded once: torch narrows to 16 and 8 bits through float32, which rounds twice."""
    if tensor.dtype == dtype:
        return tensor
    if not dtype.is_floating_point or dtype.itemsize >= 4 or tensor.dtype == torch.float32:
        return tensor.to(dtype)
    if tensor.numel() > PIECE:  # the steps below take several copies
        pieces = torch.split(tensor.reshape(-1), PIECE)
        return torch.cat([rounded(piece, dtype) for piece in pieces]).view(tensor.shape)
    wide = tensor.to(torch.float64)
    single = wide.to(torch.float32)
    # Rounding to odd keeps, in the last bit, the knowledge that something was cut off.
    toward_zero = bits_of(single) - (single.abs() > wide.abs()).to(torch.int32)
    odd = toward_zero | ((single != wide) & (wide == wide)).to(torch.int32)
    return odd.view(torch.float32).to(dtype)
