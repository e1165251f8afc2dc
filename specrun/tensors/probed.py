"""The contents of a tensor under a probe."""

import math

import torch

from specrun.tensors.layouts import Geometry
from specrun.tensors.operand import Operand
from specrun.tensors.values import Generators, fitted


def drawn(expression: str, tensor: Operand, seed: int) -> torch.Tensor:
    """The expression is specrun's own. It sees none of the subject's names, which could hide those that it means."""
    shape = tensor.geometry.shape
    names = Generators(tensor.name, shape, tensor.dtype, seed).names()
    return fitted(eval(expression, {"torch": torch, "inf": math.inf, "nan": math.nan, **names}), shape, tensor.dtype)


def stored_part(values: torch.Tensor, geometry: Geometry) -> torch.Tensor:
    """Along a stride of 0, only the first element has a place in memory."""
    return values[tuple(map(slice, geometry.stored.shape))] if 0 in geometry.strides else values
