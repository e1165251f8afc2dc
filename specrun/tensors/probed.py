"""The contents of a tensor under a probe."""

import math

import torch

from specrun.tensors.guarded import home_of
from specrun.tensors.large import LargeGenerators, in_pieces, is_large
from specrun.tensors.layouts import Geometry
from specrun.tensors.values import Generators, fitted


def drawn(
    expression: str, name: str, shape: tuple[int, ...], dtype: torch.dtype, seed: int, device: torch.device
) -> torch.Tensor:
    """The expression is specrun's own, and treats each element alone. `device` is for a large tensor.

    It sees none of the subject's names, which could hide those that it means.
    """
    home = home_of(shape, device)

    def evaluated(generators: Generators, shape: tuple[int, ...]) -> torch.Tensor:
        names = {"torch": torch, "inf": math.inf, "nan": math.nan, **generators.names()}
        return fitted(eval(expression, names), shape, dtype, home)

    if not is_large(shape, dtype):
        return evaluated(Generators(name, shape, dtype, seed), shape)

    def piece(start: int, count: int) -> torch.Tensor:
        return evaluated(LargeGenerators(name, (count,), dtype, seed, home, start), (count,))

    with home:
        return in_pieces(piece, shape)


def stored_part(values: torch.Tensor, geometry: Geometry) -> torch.Tensor:
    """Along a stride of 0, only the first element has a place in memory."""
    return values[tuple(map(slice, geometry.stored.shape))] if 0 in geometry.strides else values
