"""A layout that is given as strides. It needs no torch."""

import operator
from collections.abc import Sequence
from typing import Any

from specrun.tensors.layouts import Geometry


def are_nested(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """Whether each dimension steps over all those with smaller strides, as in any slice, transpose or `expand`."""
    span = 1
    for stride, size in sorted(zip(strides, shape, strict=True)):
        if stride and size > 1:
            if stride < span:
                return False
            span += stride * (size - 1)
    return True


def with_strides(shape: tuple[int, ...], strides: Sequence[Any]) -> Geometry:
    if len(strides) != len(shape) or not all(hasattr(stride, "__index__") and stride >= 0 for stride in strides):
        raise ValueError(f"the shape {list(shape)} needs {len(shape)} strides, each 0 or more; got {list(strides)}")
    if not are_nested(shape, strides):
        raise ValueError(f"with the strides {list(strides)}, the rows of a tensor of shape {list(shape)} overlap")
    return Geometry(shape, tuple(map(operator.index, strides)))
