"""What a tensor's `values` may call, and the default values."""

import math
import zlib
from collections.abc import Callable
from functools import cache, cached_property

import numpy as np
import torch

from specrun.tensors.convert import as_tensor, integer_like, name_of, rounded

SMALL_INTEGERS = 100
SHARE_OF_EXTREMES = 1 / 8


def limits(dtype: torch.dtype) -> tuple[float, float]:
    """The lowest and the highest finite value."""
    if dtype == torch.bool:
        return 0, 1
    info = torch.finfo(dtype) if dtype.is_floating_point else torch.iinfo(dtype)
    return info.min, info.max


@cache
def smallest_subnormal(dtype: torch.dtype) -> float:
    """From its bits, as `finfo.eps` is wrong for float8_e5m2fnuz."""
    return float(torch.ones((), dtype=integer_like(dtype), device="cpu").view(dtype))


class Generators:
    """Each tensor has a stream of its own, drawn on the host, so it is the same in any company and on any device."""

    def __init__(self, name: str, shape: tuple[int, ...], dtype: torch.dtype, seed: int) -> None:
        self.shape, self.dtype = shape, dtype
        self.lowest, self.highest = limits(dtype)
        self._seed = (seed, zlib.crc32(name.encode()))

    @cached_property
    def _random(self) -> np.random.Generator:
        return np.random.Generator(np.random.PCG64(self._seed))

    def names(self) -> dict[str, Callable[..., torch.Tensor] | float]:
        functions = (self.normal, self.uniform, self.integers, self.arange, self.edges, self.typical, self.cu_seqlens)
        return {"lowest": self.lowest, "highest": self.highest} | {each.__name__: each for each in functions}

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

    def cu_seqlens(self, total: int, shortest: int = 0, longest: int | None = None) -> torch.Tensor:
        """Where each sequence starts, then `total`. As far as they fit, some are empty and some have one token."""
        if len(self.shape) != 1 or not self.shape[0]:
            raise ValueError(f"cu_seqlens needs the shape [sequences + 1], not {list(self.shape)}")
        count, longest = self.shape[0] - 1, total if longest is None else longest
        if shortest < 0 or not count * shortest <= total <= count * longest:
            raise ValueError(f"{count} sequences of {shortest} to {longest} tokens cannot have {total} in all")
        edges = np.tile(self._random.permutation([shortest, shortest + 1]), 1 + count // 8)
        lengths: list[int] = []
        rest = total
        for left in reversed(range(count)):
            wanted = (
                edges[len(lengths)] if len(lengths) < len(edges) else round(rest * self._random.beta(1, left + 1e-9))
            )
            # What is left must still fit the sequences to come.
            lengths.append(
                int(np.clip(wanted, max(shortest, rest - left * longest), min(longest, rest - left * shortest)))
            )
            rest -= lengths[-1]
        return _shared(np.cumsum([0, *self._random.permutation(lengths)]).astype(np.int64))

    def typical(self) -> torch.Tensor:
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
        info = torch.finfo(self.dtype)
        tiniest = smallest_subnormal(self.dtype)
        sizes = [0.0, tiniest, info.smallest_normal - tiniest, info.smallest_normal, 1.0, info.max]
        if "fn" not in name_of(self.dtype):  # the finite-only float8 kinds
            sizes.append(math.inf)
        return np.array([*sizes, *(-size for size in sizes), math.nan])


def _shared(array: object) -> torch.Tensor:
    return torch.from_numpy(np.asarray(array))


def fitted(value: object, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    """What `values` gave, as a host tensor of the declared shape and dtype."""
    tensor = as_tensor(value).detach().cpu()
    try:
        return rounded(tensor, dtype).expand(shape)
    except RuntimeError:
        raise ValueError(f"the values have shape {list(tensor.shape)}, but the tensor has {list(shape)}") from None
