"""What a spec says of an integer input that is too long to list.

Indices keep rules that cannot be read off their values: no place twice, offsets that fit other lengths, one table the
inverse of another. Other values could make a right kernel race. So the very values are kept, in a file beside the spec.
"""

import base64
import hashlib
import zlib
from collections.abc import Mapping

import numpy as np
import torch

from specrun.spec import limits

ROOM = limits.FILE_BYTES * 9 // 10  # characters in one file of values
_HEAD = '''"""The long integer inputs that `pytest --spec-record` saw."""

import base64
import zlib

import numpy as np


def recorded_values(key):
    dtype, shape, packed = _RECORDED[key]
    return np.frombuffer(zlib.decompress(base64.b64decode(packed)), dtype).reshape(shape)


'''


def as_array(values: torch.Tensor) -> np.ndarray:
    return (values.double() if values.is_floating_point() else values).contiguous().numpy()


def by_formula(values: np.ndarray, *, stands_alone: bool) -> str | None:
    """`stands_alone`: no other input is tied to it, so any permutation will do for one."""
    flat, low = values.flatten(), int(values.min())
    if low == int(values.max()):
        return str(low)
    if flat.dtype.kind != "i":
        return None
    places = np.arange(len(flat))
    if (flat == places + low).all():
        return f"arange() + {low}" if low else "arange()"
    # One that is its own inverse may be meant for a kernel that swaps pairs.
    if stands_alone and (np.sort(flat) == places).all() and (flat[flat] != places).any():
        return "permutation()"
    return None


def within_limits(values: np.ndarray) -> str:
    return f"integers({int(values.min())}, {int(values.max()) + 1})"


def packed(values: np.ndarray) -> tuple[str, str]:
    """A key that depends only on the values, and the source of what it stands for."""
    source = repr((values.dtype.str, values.shape, base64.b64encode(zlib.compress(values.tobytes())).decode()))
    return hashlib.sha256(source.encode()).hexdigest()[:8], source


def file_text(sources: Mapping[str, str]) -> str:
    return "".join([_HEAD, "_RECORDED = {\n", *(f"    {key!r}: {text},\n" for key, text in sources.items()), "}\n"])
