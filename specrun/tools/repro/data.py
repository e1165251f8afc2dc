"""Values as Python source."""

import base64
import math
import zlib
from typing import Any

import torch
import triton.language as tl

from specrun.model.record import Record, fields_of
from specrun.tensors.convert import bits_of

FEW = 16  # elements; more are packed


def literal(value: Any) -> str | None:
    """None for a value that is not plain data."""
    if isinstance(value, Record):
        fields = ", ".join(f"{name!r}: {literal(each)}" for name, each in fields_of(value).items())
        return f"_record({str(value)!r}, {{{fields}}})"
    if type(value) is tuple:
        items = [item for item in map(literal, value) if item]
        return f"({', '.join(items)}{',' if len(items) == 1 else ''})" if len(items) == len(value) else None
    if type(value) is float and not math.isfinite(value):
        return str(value).replace("inf", "math.inf").replace("nan", "math.nan")
    if isinstance(value, torch.dtype):
        return str(value)
    if type(value) is tl.dtype:
        return repr(value).replace("triton.language", "tl")
    return repr(value) if value is None or type(value) in (bool, int, float, str) else None


def filled(bits: int, dtype: torch.dtype, shape: tuple[int, ...]) -> str:
    return f"torch.full({shape}, {bits:#x}, dtype=torch.int{8 * dtype.itemsize}).view({dtype})"


def tensor_source(key: str, tensor: torch.Tensor, packed: dict[str, str]) -> str:
    """Gives the very bits. What is too long to read is added to `packed`, under `key`."""
    flat, shape = tensor.detach().cpu().flatten().clone(memory_format=torch.contiguous_format), tuple(tensor.shape)
    is_uniform = len(flat) > 0 and bool((bits_of(flat) == bits_of(flat)[0]).all())
    shown = flat[:1] if is_uniform else flat
    if len(shown) <= FEW:
        is_narrow = flat.is_floating_point() and flat.itemsize < 8
        values = tuple(float(f"{each:.9g}") if is_narrow else each for each in shown.tolist())
        if torch.equal(bits_of(torch.tensor(values, dtype=flat.dtype)), bits_of(shown)):
            return f"torch.tensor({literal(values)}, dtype={flat.dtype}).{_shaping(shape, is_uniform)}"
    packed[key] = base64.b64encode(zlib.compress(flat.view(torch.uint8).numpy().tobytes(), 1)).decode()
    return f"_unpack({key!r}, {flat.dtype}, {shape})"


def _shaping(shape: tuple[int, ...], is_uniform: bool) -> str:
    return f"repeat({shape})" if is_uniform and shape else f"view({shape})"
