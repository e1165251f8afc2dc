"""Reads the records of one launch, tensor by tensor, and adds what they show to the run's trace."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from specrun.backends.protocol import Launches
from specrun.backends.sightings import Access, Conflict, Element, Lack, Store, Trace
from specrun.backends.triton.extents import Extent
from specrun.backends.triton.trace import cells, conflicts, poison
from specrun.backends.triton.trace.conflicts import Pairs
from specrun.backends.triton.trace.ordering import Ordering, TooManyAtomicsError
from specrun.backends.triton.trace.records import ANY_WARP, WIDEST, Array, Op, Sites
from specrun.model.checks import Level

MOST_CONFLICTS = 6
_Found = list[tuple[Pairs, int]]  # for each batch of cells one pair, and how many bytes are affected


class _Stored(NamedTuple):
    """What a launch stored to one tensor."""

    first: Array  # a record
    size: int  # bytes
    has_atomics: bool


def trace_of(launches: Launches) -> Trace:
    launches.trace = launches.trace or Trace()
    return launches.trace


def unknown_memory(addresses: Array) -> Extent:
    """Where pointers that a kernel made from integers led."""
    return Extent.dense("memory that no argument shows", int(addresses.min()), 1, int(np.ptp(addresses)) + WIDEST)


class Analysis:
    def __init__(
        self, launches: Launches, sites: Sites, grid: tuple[int, ...], atomics: Callable[[], Array], no_warps: str
    ) -> None:
        """`atomics` gives all the records that can order programs; `no_warps` says why a record may have no warp."""
        self._launches, self.sites, self._grid, self._atomics = launches, sites, grid, atomics
        self._no_warps = no_warps
        self._races: dict[Extent, _Found] = defaultdict(list)
        self._barriers: dict[Extent, _Found] = defaultdict(list)
        self._stores: dict[Extent, _Stored] = {}
        self.trace = trace_of(launches)
        self.trace.launches += 1

    def examine(self, extent: Extent, records: Array) -> None:
        """`records` lie in the extent, sorted by address. They may come in parts that share no byte."""
        sites, waived = self.sites, self._launches.waived
        if extent.poison is not None:
            poison.note_loads(self.trace, extent, records, sites)
        writes = sites.writes(records)
        if not writes.any():
            return
        if extent.block and extent.poison is None and extent.name not in self.trace.stores:
            self._note_stores(extent, records, writes)
        races, barriers = self._races[extent], self._barriers[extent]
        with_copies = self._launches.level is Level.THOROUGH
        if conflicts.has_blind_spot(records, sites, writes):
            self._blind()
        for batch, by_programs in cells.contested(records, sites, writes):
            if "races" not in waived and by_programs:
                races += self._first(self._unordered(conflicts.between_programs(batch.records, sites)), batch.size)
            if "barriers" not in waived and (batch.records["warp"] != ANY_WARP).any():
                barriers += self._first(conflicts.between_warps(batch.records, sites, with_copies), batch.size)

    def finish(self) -> None:
        """Follows the launch's last records."""
        for extent, races in self._races.items():
            if races and len(self.trace.races) < MOST_CONFLICTS:
                _add(self.trace.races, self._conflict(extent, races)._replace(lack=self._lack(races[0][0])))
        for extent, barriers in self._barriers.items():
            if barriers and len(self.trace.missing_barriers) < MOST_CONFLICTS:
                _add(self.trace.missing_barriers, self._conflict(extent, barriers))
        for extent, (first, size, has_atomics) in self._stores.items():
            is_lock = has_atomics and not extent.block.dtype.is_floating_point
            store = Store(_element(extent, first), -(-size // extent.itemsize), self._access(first), is_lock)
            self.trace.stores.setdefault(extent.name, store)

    def note_sampling(self) -> None:
        self.trace.unchecked["all of a long trace: it did not fit, so a sample of its addresses was analysed"] = None

    def _blind(self) -> None:
        self.trace.unchecked[f"barriers between the warps of a program: {self._no_warps}"] = "barriers"

    @cached_property
    def _ordering(self) -> Ordering | None:
        try:
            return Ordering(self._atomics(), self.sites)
        except TooManyAtomicsError:
            self.trace.unchecked["races in a launch with too many atomics to follow"] = "races"
            return None

    def _unordered(self, found: Pairs) -> Pairs:
        if not len(found.stores):
            return found
        if self._ordering is None:
            return found.take([])
        ordered = self._ordering.orders(*found)
        if (found.stores["warp"][ordered] == ANY_WARP).any():
            self._blind()
        found = found.take(np.flatnonzero(~ordered))
        have_values = self.sites.of(found.stores, "has_value") & self.sites.of(found.others, "has_value")
        may_be_equal = (self.sites.of(found.others, "op") == Op.STORE) & ~have_values
        if may_be_equal.any():
            self.trace.unchecked["whether programs that store to one place by descriptor store equal values"] = "races"
        return found.take(np.flatnonzero(~may_be_equal))

    def _lack(self, pair: Pairs) -> Lack:
        atomics = self._atomics()
        if Ordering(atomics, self.sites, any_warp=True).orders(*pair).all():
            return Lack.BARRIER
        pretended = Ordering(atomics, self.sites, any_warp=True, any_sem=True)
        if pretended.orders(*pair).all():
            return Lack.SEM
        return Lack.ATOMICS if pretended.is_empty else Lack.EARLIER_ACCESS

    def _first(self, found: Pairs, size: int) -> _Found:
        """A load explains a race better than a second store does."""
        if not len(found.stores):
            return []
        addresses = found.stores["address"]
        first = np.lexsort((self.sites.of(found.others, "op"), addresses))[:1]
        return [(found.take(first), len(np.unique(addresses)) * size)]

    def _conflict(self, extent: Extent, found: _Found) -> Conflict:
        store, other = (side[0] for side in found[0][0])
        count = -(-sum(size for _, size in found) // extent.itemsize)
        return Conflict(_element(extent, store), count, self._access(store), self._access(other))

    def _note_stores(self, extent: Extent, records: Array, writes: Array) -> None:
        rows = np.flatnonzero(writes)
        is_new = np.diff(records["address"][rows], prepend=-1) > 0
        first, size, has_atomics = self._stores.get(extent, _Stored(records[rows[0]], 0, False))
        size += int(self.sites.of(records, "size")[rows[is_new]].sum())
        has_atomics |= bool((self.sites.of(records, "op") > Op.STORE).any())
        self._stores[extent] = _Stored(first, size, has_atomics)

    def _access(self, record: Array) -> Access:
        site, warp = self.sites.all[record["site"]], int(record["warp"])
        x, y, z = map(int, np.unravel_index(record["program"], self._grid, order="F"))
        is_write, is_atomic = site.writes, site.op > Op.STORE
        return Access(is_write, is_atomic, (x, y, z), None if warp == ANY_WARP else warp, site.file, site.line)


def _element(extent: Extent, record: Array) -> Element:
    return Element(extent.name, extent.geometry, (int(record["address"]) - extent.address) // extent.itemsize)


def _add(known: list[Conflict], conflict: Conflict) -> None:
    """A kernel that is launched again shows the same fault again."""

    def lines(each: Conflict) -> object:
        return each.element.tensor, {(access.file, access.line) for access in (each.store, each.other)}

    if lines(conflict) not in map(lines, known):
        known.append(conflict)
