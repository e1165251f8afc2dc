"""What both recorders write: one record for each access, and a table of the places that make them."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from specrun.backends.protocol import Launches
from specrun.model.checks import CHECKS, Level

Array = Any  # of NumPy's
MOST_RECORDS = 2**22  # that the host takes at once. A longer trace is read in parts
WIDEST = 16  # bytes of a value that a record can hold
MOST_WARPS = 32
ANY_WARP = -1  # the access is the whole program's
EPOCH_SHIFT = 32
NEVER = 2**62  # a moment after the end of any program

RECORD = np.dtype(
    [
        ("address", "i8"),
        ("moment", "i8"),  # barriers passed << EPOCH_SHIFT | sites passed since; the same in all warps of a program
        ("low", "u8"),  # the bytes loaded or stored, or an atomic's operand
        ("high", "u8"),  # of an access that `is_deferred`: the moment at which it is complete
        ("program", "i4"),  # x counts fastest
        ("began", "i4"),  # of an atomic: the time just before it
        ("time", "i4"),  # just after the access, on one clock for the whole launch
        ("site", "u2"),
        ("warp", "i2"),
    ]
)

PAGE_SHIFT = 8
PAGE_HASH = 0x9E37_79B1
EVERY_PAGE = 2**32

_CHECK_NAMES = {check.name for check in CHECKS if check.file.startswith("traced.")}


class Op(IntEnum):
    LOAD = 0
    STORE = 1
    ATOMIC_LOAD = 2
    ATOMIC_STORE = 3
    ATOMIC_UPDATE = 4
    FENCE = 5


class AccessSite(NamedTuple):
    """One instruction, or one call in the interpreter."""

    op: Op
    size: int  # bytes
    file: str
    line: int
    has_value: bool = True  # its records hold one, which takes a size of at most WIDEST
    is_volatile: bool = False
    acquires: bool = False
    releases: bool = False
    is_local: bool = False  # its scope is the program: between programs it orders nothing, and is not atomic
    is_heeded: bool = True  # something depends on what it reads
    zero_is_idle: bool = False  # an operand of zero changes nothing, as in a sum
    may_lose: bool = False  # a compare-and-swap, minimum or maximum: its result tells whether another program won
    is_deferred: bool = False  # a descriptor's store or atomic on a GPU: it goes on while the program does

    @property
    def writes(self) -> bool:
        return self.op in (Op.STORE, Op.ATOMIC_STORE, Op.ATOMIC_UPDATE)

    @property
    def can_order(self) -> bool:
        return self.op >= Op.ATOMIC_LOAD or self.is_volatile

    @property
    def polls(self) -> bool:
        """Whether a program can learn from it how far another has come."""
        return self.can_order and self.is_heeded and self.op in (Op.LOAD, Op.ATOMIC_LOAD, Op.ATOMIC_UPDATE)

    @property
    def retries(self) -> bool:
        """Whether it can be the step of a lock-free loop, which finds out that an earlier load was stale."""
        return self.may_lose and self.is_heeded


class SiteTable:
    """Looks a field of `AccessSite` up for many records at once."""

    def __init__(self, sites: Sequence[AccessSite]) -> None:
        self.all = sites
        self._columns: dict[str, tuple[Array, bool]] = {}

    def of(self, records: Array, field: str) -> Array:
        if field not in self._columns:
            column = np.array([getattr(site, field) for site in self.all])
            self._columns[field] = column, len(np.unique(column)) == 1
        column, is_constant = self._columns[field]
        if is_constant:  # as most are, and filling is several times quicker than looking up
            return np.full(len(records), column[0])
        return column.take(records["site"])

    def writes(self, records: Array) -> Array:
        writes = self.of(records, "writes")
        if any(site.zero_is_idle for site in self.all):
            writes &= ~self.of(records, "zero_is_idle") | (records["low"] != 0) | (records["high"] != 0)
        return writes


class TooLongError(Exception):
    """A launch's trace cannot be made in full. The text says why."""


class PageShare(NamedTuple):
    """The pages of memory whose hash lies in a range. No access straddles two, so a conflict lies in one share."""

    first: int = 0
    width: int = EVERY_PAGE

    def holds(self, addresses: Array) -> Array:
        return ((addresses >> PAGE_SHIFT) * PAGE_HASH - self.first) % EVERY_PAGE < self.width

    def split(self, count: int) -> list["PageShare"]:
        """Into about so many."""
        step, end = -(-self.width // count), self.first + self.width
        return [PageShare(first, min(step, end - first)) for first in range(self.first, end, step)]


def is_wanted(launches: Launches) -> bool:
    """Not while an autotuner tries its configs: each is run alone afterwards."""
    is_asked_for = launches.traced or (launches.level.includes(Level.STANDARD) and not launches.waived >= _CHECK_NAMES)
    return is_asked_for and (launches.active_config is None or launches.traces_all)
