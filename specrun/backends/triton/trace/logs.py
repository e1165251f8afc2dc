"""Holds the interpreter's accesses as it made them, a block at a time, and turns them into records on demand."""

from typing import NamedTuple

import numpy as np

from specrun.backends.triton.trace.records import ANY_WARP, EVERY_PAGE, RECORD, Array, is_sampled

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

    def records(self) -> Array:
        """Sorted by address."""
        if not self.entries:
            return np.zeros(0, RECORD)
        addresses, values, *shared = zip(*self.entries, strict=True)
        joined = np.concatenate(addresses)
        order = np.argsort(joined, kind="stable")
        heads = np.zeros(len(self.entries), RECORD)
        heads["site"], heads["program"], heads["moment"], heads["time"] = shared
        heads["began"], heads["warp"] = heads["time"], ANY_WARP
        records = heads.take(np.repeat(np.arange(len(heads)), [each.size for each in addresses])[order])
        records["address"], records["low"] = joined[order], np.concatenate(values)[order]
        return records
