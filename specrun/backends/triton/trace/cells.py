"""Cuts the accesses to one tensor into cells, so that two of them either share all their bytes or none."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from specrun.backends.triton.trace.pairs import changes
from specrun.backends.triton.trace.records import WIDEST, Array, Op, Sites

BATCH = 2**17  # records that are cut at once
_MIXER = np.uint64(0x9E37_79B9_7F4A_7C15)


@dataclass(frozen=True)
class Cells:
    size: int  # bytes
    records: Array  # one for each access to each cell; `low` alone stands for its value

    @classmethod
    def cut(cls, records: Array, sites: Sites, size: int) -> "Cells":
        counts = np.maximum(sites.of(records, "size") // size, 1)
        cells = np.repeat(records, counts)
        offsets = (np.arange(len(cells)) - np.repeat(np.cumsum(counts) - counts, counts)) * size
        cells["address"] += offsets
        if size == WIDEST:
            cells["low"] ^= cells["high"] * _MIXER
        else:
            words = np.where(offsets < 8, cells["low"], cells["high"])
            cells["low"] = (words >> (offsets % 8 * 8).astype(np.uint64)) & np.uint64(2 ** (8 * size) - 1)
        return cls(size, cells)


class Contested(NamedTuple):
    cells: Cells
    by_programs: bool  # else each cell is one program's, and only its warps contest it


def contested(records: Array, sites: Sites, writes: Array) -> Iterator[Contested]:
    """Leaves out what cannot conflict: bytes that nobody writes, that only one warp touches, or only atomics.

    `records` are sorted by address.
    """
    addresses = records["address"]
    reach = np.maximum.accumulate(addresses + sites.of(records, "size"))
    joins = np.concatenate([[False], addresses[1:] < reach[:-1]])  # the cluster of the record before it
    if not joins.any():
        return
    is_new_program = joins & changes(records["program"])
    is_new_actor = is_new_program | (joins & changes(records["warp"]))
    if not is_new_actor.any():
        return
    firsts = np.flatnonzero(~joins)
    counts = np.diff(firsts, append=len(records))
    is_contested = np.ones(len(firsts), dtype=bool)
    for needed in (is_new_actor, writes, sites.of(records, "op") <= Op.STORE):
        is_contested &= np.logical_or.reduceat(needed, firsts)
    if not is_contested.any():
        return
    kept = np.flatnonzero(np.repeat(is_contested, counts))
    ends = np.cumsum(counts[is_contested])
    for rows in np.split(kept, ends[np.flatnonzero(np.diff(ends // BATCH))]):
        batch = records.take(rows)
        bits = int(np.bitwise_or.reduce(batch["address"] | sites.of(batch, "size"))) | WIDEST
        yield Contested(Cells.cut(batch, sites, bits & -bits), bool(is_new_program[rows].any()))
