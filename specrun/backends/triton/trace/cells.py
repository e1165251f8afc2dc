"""Cuts the accesses to one tensor into cells, so that two of them either share all their bytes or none."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from specrun.backends.triton.trace.records import WIDEST, Array, Sites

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


def contested(records: Array, sites: Sites, writes: Array) -> Iterator[Cells]:
    """Leaves out what cannot conflict: bytes that nobody writes, or that only one warp touches.

    `records` are sorted by address.
    """
    addresses = records["address"]
    reach = np.maximum.accumulate(addresses + sites.of(records, "size"))
    is_first = np.concatenate([[True], addresses[1:] >= reach[:-1]])  # of a cluster of records that overlap
    if is_first.all():
        return
    firsts = np.flatnonzero(is_first)
    counts = np.diff(firsts, append=len(records))
    actors = records["program"].astype(np.int64) << 8 | (records["warp"] & 0xFF)
    has_several = np.minimum.reduceat(actors, firsts) != np.maximum.reduceat(actors, firsts)
    is_contested = has_several & np.logical_or.reduceat(writes, firsts)
    if not is_contested.any():
        return
    kept = np.flatnonzero(np.repeat(is_contested, counts))
    ends = np.cumsum(counts[is_contested])
    for rows in np.split(kept, ends[np.flatnonzero(np.diff(ends // BATCH))]):
        batch = records.take(rows)
        bits = int(np.bitwise_or.reduce(batch["address"] | sites.of(batch, "size"))) | WIDEST
        yield Cells.cut(batch, sites, bits & -bits)
