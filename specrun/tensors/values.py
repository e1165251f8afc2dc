"""What a tensor's `values` may call, and the default values."""

import math
import zlib
from collections.abc import Callable
from functools import cache, cached_property

import numpy as np
import torch

from specrun.model.generators import GENERATORS
from specrun.tensors.coded import FLOAT4, cast
from specrun.tensors.convert import as_tensor, integer_like, is_coded, moved, name_of
from specrun.tensors.guarded import HOST
from specrun.tensors.packing import unpack4
from specrun.tensors.structured import Structured

SMALL_INTEGERS = 100
SHARE_OF_EXTREMES = 1 / 8
SCALE_EXPONENTS = 2  # scales of float8_e8m0fnu lie so close to 1 that no block drowns the others


def limits(dtype: torch.dtype) -> tuple[float, float]:
    """The lowest and the highest finite value."""
    if dtype == torch.bool:
        return 0, 1
    if dtype == FLOAT4:
        return -6, 6
    info = torch.finfo(dtype) if dtype.is_floating_point else torch.iinfo(dtype)
    return info.min, info.max


@cache
def smallest_subnormal(dtype: torch.dtype) -> float:
    """From its bits, as `finfo.eps` is wrong for float8_e5m2fnuz."""
    return float(torch.ones((), dtype=integer_like(dtype), device="cpu").view(dtype))


class Generators:
    """Each tensor has a stream of its own, drawn on the host, so it is the same in any company and on any device.

    `large.py` has those of a large tensor.
    """

    def __init__(self, name: str, shape: tuple[int, ...], dtype: torch.dtype, seed: int) -> None:
        self._declared, self.dtype = shape, dtype
        # That of the numbers, of which an element of float4 holds two.
        self.shape = (*shape[:-1], 2 * shape[-1]) if dtype == FLOAT4 and shape else shape
        self.lowest, self.highest = limits(dtype)
        self._seed = (seed, zlib.crc32(name.encode()))

    @cached_property
    def _random(self) -> np.random.Generator:
        return np.random.Generator(np.random.PCG64(self._seed))

    def names(self) -> dict[str, Callable[..., torch.Tensor] | float]:
        structured = Structured(self._declared, self.dtype, self._random)
        functions = {name: getattr(self, name, None) or getattr(structured, name) for name in GENERATORS}
        return {"lowest": self.lowest, "highest": self.highest} | functions

    def normal(self, mean: float = 0, std: float = 1) -> torch.Tensor:
        return _shared(self._random.normal(mean, std, self.shape))

    def uniform(self, low: float = 0, high: float = 1) -> torch.Tensor:
        share = self._random.random(self.shape)
        # Not low + (high - low) * share, which overflows between lowest and highest.
        return _shared(low * (1 - share) + high * share)

    def integers(self, low: int, high: int) -> torch.Tensor:
        return _shared(self._random.integers(low, high, self.shape, np.uint64 if high > 2**63 else np.int64))

    def arange(self) -> torch.Tensor:
        return torch.arange(math.prod(self.shape)).reshape(self.shape)

    def edges(self) -> torch.Tensor:
        """Every edge value as often as fits, shuffled, so that two such tensors meet in many pairs."""
        edges = self._float_edges() if self.dtype.is_floating_point else self._integer_edges()
        repeated = np.resize(self._random.permutation(edges), math.prod(self.shape))
        return _shared(self._random.permutation(repeated).reshape(self.shape))

    def typical(self) -> torch.Tensor:
        if self.dtype == FLOAT4:
            return self.edges()
        if is_coded(self.dtype):
            return self.integers(-SCALE_EXPONENTS, SCALE_EXPONENTS + 1).double().exp2()
        if self.dtype.is_floating_point:
            return self.normal()
        low, high = max(int(self.lowest), -SMALL_INTEGERS), min(int(self.highest), SMALL_INTEGERS)
        edges = self._integer_edges()
        values = np.asarray(self._random.integers(low, high + 1, self.shape, edges.dtype.type))
        extreme = np.asarray(self._random.random(self.shape, np.float32) < SHARE_OF_EXTREMES)
        values[extreme] = np.resize(self._random.permutation(edges), np.count_nonzero(extreme))
        return _shared(values)

    def _integer_edges(self) -> np.ndarray:
        low, high = int(self.lowest), int(self.highest)
        edges = sorted({value for value in (low, low + 1, -1, 0, 1, high - 1, high) if low <= value <= high})
        return np.array(edges, np.uint64 if high >= 2**63 else np.int64)

    def _float_edges(self) -> np.ndarray:
        if self.dtype == FLOAT4:  # all sixteen
            return unpack4(torch.arange(16), FLOAT4)[::2].numpy()
        if is_coded(self.dtype):
            return np.array([self.lowest, 2 * self.lowest, 0.5, 1, 2, self.highest, math.nan])
        info = torch.finfo(self.dtype)
        tiniest = smallest_subnormal(self.dtype)
        sizes = [0.0, tiniest, info.smallest_normal - tiniest, info.smallest_normal, 1.0, info.max]
        if "fn" not in name_of(self.dtype):  # the finite-only float8 kinds
            sizes.append(math.inf)
        return np.array([*sizes, *(-size for size in sizes), math.nan])


def _shared(array: object) -> torch.Tensor:
    return torch.from_numpy(np.asarray(array))


def fitted(value: object, shape: tuple[int, ...], dtype: torch.dtype, device: torch.device = HOST) -> torch.Tensor:
    """What `values` gave, as a tensor of the declared shape and dtype."""
    tensor = cast(moved(as_tensor(value).detach(), device), dtype)
    try:
        return tensor.expand(shape)
    except RuntimeError:
        raise ValueError(f"the values have shape {list(tensor.shape)}, but the tensor has {list(shape)}") from None
