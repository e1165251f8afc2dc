"""Random values for large tensors, made on the device where they are used.

The idea. An element's value is a function of its position: SplitMix64 turns the position into 64 random bits. The top
16 choose one of 2^16 equally likely intervals of the distribution, and the others a point within it.

The invariants:

- The values are the same on any device. The intervals are worked out on the host. The device only does arithmetic on
  integers, one product and one sum, all of which are rounded alike everywhere; its `log` or `erfinv` would not be.
- The values are the same whether a tensor is made whole or a piece at a time.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from specrun.tensors.convert import PIECE, bits_of, is_coded
from specrun.tensors.guarded import HOST_ELEMENTS
from specrun.tensors.values import SHARE_OF_EXTREMES, SMALL_INTEGERS, Generators

# SplitMix64's constants, as int64.
_STEP, _FIRST, _SECOND = (each - 2**64 for each in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))
_INTERVALS, _LOW_BITS = 2**16, 48
_FURTHEST = 4.7  # standard deviations; it gives the two outermost intervals their right mean


def generators_for(
    name: str, shape: tuple[int, ...], dtype: torch.dtype, seed: int, device: torch.device
) -> Generators:
    """`device` is for the values of a large tensor."""
    if is_large(shape, dtype):
        return LargeGenerators(name, shape, dtype, seed, device)
    return Generators(name, shape, dtype, seed)


def is_large(shape: tuple[int, ...], dtype: torch.dtype) -> bool:
    return math.prod(shape) > HOST_ELEMENTS and not is_coded(dtype)


class LargeGenerators(Generators):
    def __init__(
        self, name: str, shape: tuple[int, ...], dtype: torch.dtype, seed: int, device: torch.device, start: int = 0
    ) -> None:
        """With `start`, they give the piece of the flattened tensor that begins there."""
        super().__init__(name, shape, dtype, seed)
        self._device, self._start, self._count = device, start, math.prod(shape)

    def normal(self, mean: float = 0, std: float = 1) -> torch.Tensor:
        if not _are_numbers(mean, std):
            return self._table(mean) + self._table(std) * self.normal()
        if std < 0:
            raise ValueError("std < 0")
        return self._within(_normal_intervals(float(mean), float(std), self._device))

    def uniform(self, low: float = 0, high: float = 1) -> torch.Tensor:
        if not _are_numbers(low, high):
            share = self.uniform()
            return self._table(low) * (1 - share) + self._table(high) * share
        return self._within(_uniform_intervals(float(low), float(high), self._device))

    def integers(self, low: int, high: int) -> torch.Tensor:
        if not _are_numbers(low, high):
            return self._table(low) + self.integers(0, 2**62) % (self._table(high) - self._table(low))
        low, span = int(low), int(high) - int(low)
        if span <= 0:
            raise ValueError("low >= high")
        lowest = (low + 2**63) % 2**64 - 2**63  # the same bits, as int64

        def values_of(bits: torch.Tensor) -> torch.Tensor:
            bits ^= (bits >> 31) & (2**33 - 1)  # here the low bits count too
            if span < 2**63:
                bits.remainder_(span)
            elif span < 2**64:  # a draw that is too large starts again from 0
                bits = torch.where((bits < 0) & (bits >= span - 2**64), bits - (span - 2**64), bits)
            return bits.add_(lowest)

        values = self._drawn(values_of)
        return values.view(torch.uint64) if int(high) > 2**63 else values

    def arange(self) -> torch.Tensor:
        return torch.arange(self._start, self._start + self._count, device=self._device).view(self.shape)

    def edges(self) -> torch.Tensor:
        edges = self._table(self._float_edges() if self.dtype.is_floating_point else self._integer_edges())
        return bits_of(edges).take(self.integers(0, len(edges))).view(edges.dtype)

    def typical(self) -> torch.Tensor:
        if self.dtype.is_floating_point:
            return self.normal()
        small = self.integers(max(int(self.lowest), -SMALL_INTEGERS), min(int(self.highest), SMALL_INTEGERS) + 1)
        edges = self.edges()
        return torch.where(self.uniform() < SHARE_OF_EXTREMES, bits_of(edges), small).view(edges.dtype)

    def _table(self, values: object) -> torch.Tensor:
        return torch.as_tensor(np.asarray(values), device=self._device)

    def _within(self, intervals: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
        starts, slopes = intervals

        def values_of(bits: torch.Tensor) -> torch.Tensor:
            chosen = bits >> _LOW_BITS  # a negative index counts from the end
            return slopes.take(chosen).mul_(bits.bitwise_and_(2**_LOW_BITS - 1)).add_(starts.take(chosen))

        return self._drawn(values_of)

    def _drawn(self, values_of: Callable[[torch.Tensor], torch.Tensor]) -> torch.Tensor:
        """`values_of` is given random bits, which it may change. Each call gets others."""
        key = int(self._random.integers(2**62))

        def piece(start: int, count: int) -> torch.Tensor:
            first = key + self._start + start
            bits = torch.arange(count, device=self._device).add_(first).mul_(_STEP)
            bits.bitwise_xor_(bits >> 30).mul_(_FIRST)
            return values_of(bits.bitwise_xor_(bits >> 27).mul_(_SECOND))

        return in_pieces(piece, self.shape)


def in_pieces(piece: Callable[[int, int], torch.Tensor], shape: tuple[int, ...]) -> torch.Tensor:
    """`piece` gives so many of the flattened elements from a start on. What it needs on the way then stays small."""
    count = math.prod(shape)
    first = piece(0, min(count, PIECE))
    if count <= PIECE:
        return first.view(shape)
    whole = first.new_empty(count)
    bits_of(whole)[:PIECE] = bits_of(first)
    for start in range(PIECE, count, PIECE):
        bits_of(whole)[start : start + PIECE] = bits_of(piece(start, min(count - start, PIECE)))
    return whole.view(shape)


def _are_numbers(*parameters: Any) -> bool:
    """As against one for each row or column."""
    return all(np.ndim(each) == 0 for each in parameters)


@lru_cache(maxsize=16)
def _normal_intervals(mean: float, std: float, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    # As float32, so that no machine's last bit shows.
    quantiles = torch.special.ndtri(_shares()).clamp(-_FURTHEST, _FURTHEST).float().double()
    return _intervals(mean + std * quantiles, device)


@lru_cache(maxsize=16)
def _uniform_intervals(low: float, high: float, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    return _intervals(low * (1 - _shares()) + high * _shares(), device)


def _shares() -> torch.Tensor:
    return torch.arange(_INTERVALS + 1, dtype=torch.float64, device="cpu") / _INTERVALS


def _intervals(edges: torch.Tensor, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """Where each starts, and how far one step of the low bits leads in it."""
    return edges[:-1].to(device), (edges.diff() / 2**_LOW_BITS).to(device)
