"""Holds the interpreter's accesses as it made them, a block at a time, and turns them into records on demand."""

from typing import NamedTuple

import numpy as np

from specrun.backends.triton.trace.records import ANY_WARP, EVERY_PAGE, RECORD, WIDEST, Array, is_sampled

_SMALLEST = 16  # an entry takes as much memory as so many of its elements


class Entry(NamedTuple):
    addresses: Array
    values: Array  # unsigned integers
    site: int
    program: int
    moment: int
    time: int


class Log:
    """The accesses to one tensor."""

    def __init__(self, start: int) -> None:
        self._start, self._threshold = start, EVERY_PAGE
        self.entries: list[Entry] = []
        self.weight = 0
        self.has_writes = False

    @property
    def is_whole(self) -> bool:
        return self._threshold == EVERY_PAGE

    def add(self, entry: Entry) -> None:
        if not self.is_whole:
            kept = is_sampled(entry.addresses - self._start, self._threshold)
            entry = entry._replace(addresses=entry.addresses[kept], values=entry.values[kept])
        if entry.addresses.size:
            self.entries.append(entry)
            self.weight += max(entry.addresses.size, _SMALLEST)

    def halve(self) -> None:
        entries, self.entries, self.weight = self.entries, [], 0
        self._threshold //= 2
        for entry in entries:
            self.add(entry)

    def addresses(self) -> Array:
        return np.concatenate([entry.addresses for entry in self.entries])

    def records(self, wide_sites: int = 0) -> Array:
        """Sorted by address. Site n + `wide_sites`, if that is given, is site n with the size `WIDEST`."""
        if not self.entries:
            return np.zeros(0, RECORD)
        heads = np.zeros(len(self.entries), RECORD)
        _, values, heads["site"], heads["program"], heads["moment"], heads["time"] = zip(*self.entries, strict=True)
        heads["began"], heads["warp"] = heads["time"], ANY_WARP
        addresses, counts = self.addresses(), np.array([each.size for each in values])
        words = np.concatenate(values)[:, None]
        lanes = WIDEST // words.itemsize
        if wide_sites and len({each.itemsize for each in values}) == 1 and _are_vectors(addresses, counts, lanes):
            addresses, counts, words = addresses[::lanes], counts // lanes, words.ravel().view("u8").reshape(-1, 2)
            heads["site"] += wide_sites
        order = np.argsort(addresses, kind="stable")
        records = heads.take(np.repeat(np.arange(len(heads)), counts)[order])
        records["address"] = addresses[order]
        for name, word in zip(("low", "high"), words.T, strict=False):
            records[name] = word[order]
        return records


def _are_vectors(addresses: Array, counts: Array, lanes: int) -> bool:
    """Whether neighbours can be joined as a GPU would join them, which leaves far fewer records."""
    if (counts % lanes).any() or (addresses[::lanes] % WIDEST).any():
        return False
    steps = np.diff(addresses, append=0).reshape(-1, lanes)
    return bool((steps[:, :-1] == WIDEST // lanes).all())
