"""Integer inputs whose elements keep a rule: lengths, page tables, the routing of tokens to experts, permutations.

Each generator serves any sizes, 0 and 1 among them, or raises a `ValueError` that says why no valid input has them.
Each puts in first the inputs that kernels most often get wrong, as many as there is room for.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

SHARE_PADDED = 1 / 8
SHARE_IDLE = 1 / 4


class Structured:
    def __init__(self, shape: tuple[int, ...], dtype: torch.dtype, random: np.random.Generator) -> None:
        self._shape, self._dtype, self._random = shape, dtype, random

    def cu_seqlens(self, total: Any, shortest: int = 0, longest: int | None = None) -> torch.Tensor:
        """Where each sequence starts, then `total`. As far as they fit, some are empty and some have one token.

        In place of their total it takes the lengths themselves.
        """
        if len(self._shape) != 1 or not self._shape[0]:
            raise ValueError(f"cu_seqlens needs the shape [sequences + 1], not {list(self._shape)}")
        count = self._shape[0] - 1
        if np.ndim(total) == 1 and (len(total) != 1 or count == 1):
            lengths = _lengths(total)
            if len(lengths) != count or shortest or longest is not None:
                raise ValueError(
                    f"cu_seqlens of {len(lengths)} lengths has the shape [{len(lengths) + 1}] and no bounds"
                )
            return self._tensor(np.cumsum([0, *lengths]))
        return torch.from_numpy(np.cumsum([0, *self._split(total, count, shortest, longest)]).astype(np.int64))

    def _split(self, total: int, count: int, shortest: int, longest: int | None) -> np.ndarray:
        longest = total if longest is None else longest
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
        return self._random.permutation(lengths)

    def seqlens(self, longest: Any, shortest: Any = 0, page: int | None = None) -> torch.Tensor:
        """Either bound may be a tensor, as the lengths of keys are for those of queries."""
        lows, highs = (np.broadcast_to(_whole(bound), self._shape).flatten() for bound in (shortest, longest))
        if (wrong := (lows < 0) | (lows > highs)).any():
            raise ValueError(f"no length is from {lows[wrong][0]} to {highs[wrong][0]}")
        page = None if page is None else _at_least(1, page, "page")
        lengths = self._random.integers(lows, highs + 1)
        # Those with the most room go first, so that no edge is spent on a sequence that has no choice.
        places = self._random.permutation(len(lengths))
        places = places[np.argsort(lows[places] == highs[places], kind="stable")]
        given: set[int] = set()
        for place in places[:7]:
            edges = self._edge_lengths(int(lows[place]), int(highs[place]), page)
            used = {lengths[other] for other in places[: len(given)]}
            turn = next((turn for turn, edge in edges.items() if turn not in given and edge not in used), None)
            if turn is None:
                break
            given.add(turn)
            lengths[place] = edges[turn]
        return self._tensor(lengths)

    def _edge_lengths(self, low: int, high: int, page: int | None) -> dict[int, int]:
        """By their turn, the most telling first. The very first is long and ordinary, so that there is work to do."""
        # Without a page, a large power of two is a boundary for blocks of any smaller one.
        page = page or 2 ** (max(high - 1, 1).bit_length() - 1)
        first = max(1, -(-low // page))
        boundary = page * int(self._random.integers(first, max(first, (high - 1) // page) + 1))
        ordinary = int(self._random.integers((low + high + 1) // 2, high + 1))
        if ordinary % page == 0 and ordinary > max(low, 1):
            ordinary -= 1
        edges = (ordinary, low, boundary, boundary + 1, 1, high, boundary - 1)
        return {turn: edge for turn, edge in enumerate(edges) if low <= edge <= high}

    def page_table(self, lengths: Any, page: int, pages: int, padding: int | None = None) -> torch.Tensor:
        """A row for each sequence, or else one list with the pages of each sequence in turn."""
        counts = -(-_lengths(lengths) // _at_least(1, page, "page"))
        is_used = _used_entries(self._shape, counts)
        pool = self._random.permutation(_at_least(0, pages, "pages"))
        pool = pool[pool != padding]
        if counts.sum() > len(pool):
            spare = "" if len(pool) == pages else " beside that of the padding"
            raise ValueError(
                f"these lengths need {counts.sum()} pages of {page} slots, and there are {len(pool)}{spare}"
            )
        live, dead = np.split(pool, [counts.sum()])
        table = np.full(self._shape, padding or 0)
        if padding is None and len(pool):  # stale entries, which lead to dead slots wherever there are any
            table = self._random.choice(dead if len(dead) else live, self._shape)
        table[is_used] = live
        return self._tensor(table)

    def live_slots(self, table: Any, lengths: Any, page: int, dims: int | Sequence[int] = (0, 1)) -> torch.Tensor:
        """Of a cache, the slots that hold a token. `dims` are those of pages and of slots, or the one of all slots."""
        table, lengths, page = _whole(table), _lengths(lengths), _at_least(1, page, "page")
        axes = [dims] if isinstance(dims, int) else list(dims)
        rank = len(self._shape)
        if len(axes) not in (1, 2) or len({axis % rank for axis in axes if -rank <= axis < rank}) != len(axes):
            raise ValueError(f"dims={dims} must be one or two dimensions of the shape {list(self._shape)}")
        sizes = [self._shape[axis] for axis in axes]
        if sizes[1:] not in ([], [page]):
            raise ValueError(
                f"a page has {page} slots, but dimension {axes[1]} has {sizes[1]}; "
                "give dims=(of pages, of slots), or the one dimension that counts all slots"
            )
        counts = -(-lengths // page)
        pages = table[_used_entries(table.shape, counts)]
        # For each page in use, how many tokens of its sequence are left at its start.
        earlier_pages = np.arange(len(pages)) - np.repeat(np.cumsum(counts) - counts, counts)
        left = np.repeat(lengths, counts) - page * earlier_pages
        slots = (page * pages[:, None] + np.arange(page))[np.arange(page) < left[:, None]]
        is_live = np.zeros(math.prod(sizes), bool)
        if (outside := (slots < 0) | (slots >= len(is_live))).any():
            raise ValueError(
                f"the table uses page {slots[outside][0] // page}, and the cache has {len(is_live) // page}"
            )
        is_live[slots] = True
        mask = torch.from_numpy(is_live).view(*sizes, *[1] * (rank - len(axes)))
        return mask.movedim(tuple(range(len(axes))), tuple(axes)).expand(self._shape)

    def routing(self, experts: int, padding: int | None = None) -> torch.Tensor:
        """The last dimension holds the different experts of one token; with one dimension, each token has one."""
        experts = _at_least(0, experts, "experts")
        shape = self._shape if len(self._shape) > 1 else (*self._shape, 1)
        tokens, top = math.prod(shape[:-1]), shape[-1]
        if top > experts:
            raise ValueError(f"a token cannot go to {top} different experts of {experts}")
        if padding is not None and 0 <= padding < experts:
            raise ValueError(f"padding={padding} is the id of an expert; it is usually -1 or {experts}")
        idle = min(experts - max(top, 1), math.ceil(SHARE_IDLE * experts)) if experts else 0
        busy = self._random.permutation(experts)[idle:]
        # The largest of noisy scores are a draw without repeats, in which the n-th expert has a weight of 1 / n^1.5.
        scores = self._random.gumbel(-1.5 * np.log1p(np.arange(len(busy))), size=(tokens, len(busy)))
        ids = self._random.permuted(busy[np.argsort(-scores, kind="stable")[:, :top]], axis=1)
        if padding is not None and top:
            # Whole tokens fill a batch up. Single choices are dropped where an expert is full, or lives elsewhere.
            count = min(math.ceil(SHARE_PADDED * tokens), max(tokens - 1, 0))
            whole, single = np.split(self._random.permutation(tokens)[: 2 * count], [count])
            ids[whole] = padding
            if top > 1:
                ids[single, self._random.integers(top, size=len(single))] = padding
        return self._tensor(ids)

    def permutation(self, count: int | None = None, padding: int | None = None) -> torch.Tensor:
        """Different numbers below `count`: by default all of them."""
        size = math.prod(self._shape)
        count = size if count is None else _at_least(0, count, "count")
        pool = self._random.permutation(count)
        # One that is its own inverse would not tell a gather from a scatter.
        while count > 2 and (pool[pool] == np.arange(count)).all():
            pool = self._random.permutation(count)
        pool = pool[pool != padding]
        padded = 0 if padding is None else min(math.ceil(SHARE_PADDED * size), max(size - 1, 0))
        if size - padded > len(pool):
            raise ValueError(f"there are no {size - padded} different numbers below {count}")
        places = self._random.integers(size - padded + 1, size=padded)
        return self._tensor(np.insert(pool[: size - padded], places, padding or 0))

    def _tensor(self, values: np.ndarray) -> torch.Tensor:
        """A cast that wrapped around would break the rule."""
        if values.size and not self._dtype.is_floating_point and self._dtype != torch.bool:
            info = torch.iinfo(self._dtype)
            for value in (int(values.min()), int(values.max())):
                if not info.min <= value <= info.max:
                    raise ValueError(f"{value} does not fit the tensor's dtype, {self._dtype}")
        return torch.from_numpy(np.array(values, np.int64).reshape(self._shape))


def _whole(given: Any) -> np.ndarray:
    values = np.asarray(given.double() if isinstance(given, torch.Tensor) else given)
    if values.dtype.kind not in "iuf" or (values % 1 != 0).any():
        raise ValueError("lengths and page numbers are whole numbers; does their tensor have an integer dtype?")
    return values.astype(np.int64)


def _lengths(given: Any) -> np.ndarray:
    lengths = _whole(given)
    if lengths.ndim != 1 or (lengths < 0).any():
        raise ValueError("lengths are one number for each sequence, 0 or more")
    return lengths


def _at_least(least: int, given: Any, name: str) -> int:
    if not hasattr(given, "__index__") or given < least:
        raise ValueError(f"{name} must be a whole number, {least} or more; got {given!r}")
    return operator.index(given)


def _used_entries(shape: tuple[int, ...], counts: np.ndarray) -> np.ndarray:
    """Of a page table, from the number of pages of each sequence."""
    most, total = int(counts.max(initial=0)), int(counts.sum())
    if len(shape) == 2 and shape[0] == len(counts) and shape[1] >= most:
        return np.arange(shape[1]) < counts[:, None]
    if len(shape) == 1 and shape[0] >= total:
        return np.arange(shape[0]) < total
    raise ValueError(
        f"these lengths need a page table of at least [{len(counts)}, {most}], or a flat one of [{total}], "
        f"not {list(shape)}"
    )
