"""Reads the records of one launch, tensor by tensor, and adds what they show to the run's trace."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from specrun.backends.kernel_code import address_loads
from specrun.backends.protocol import Launches
from specrun.backends.trace_results import MOST_REPORTED, Clashes, Element, Lack, Store, Trace, TracedAccess
from specrun.backends.triton.extents import Extent
from specrun.backends.triton.trace import conflicts, poison
from specrun.backends.triton.trace.conflicts import Cells, Pairs
from specrun.backends.triton.trace.ordering import Ordering
from specrun.backends.triton.trace.records import (
    ANY_WARP,
    RECORD,
    WIDEST,
    AccessSite,
    Array,
    Op,
    SiteTable,
    TooLongError,
)
from specrun.model.checks import Level
from specrun.tensors import nested

_WHO = np.dtype([(name, RECORD[name]) for name in ("program", "site", "warp")])
Atomics = Callable[[], Array]  # gives all the records that can order programs


class KernelCall(NamedTuple):
    function: Any  # the kernel without its decorators, if it is known
    arguments: dict[str, Any]
    grid: tuple[int, ...]

    def makes_address(self, extent: Extent, load: AccessSite) -> bool:
        """Of the value of a load from this tensor. A line may have several loads, which their tensors tell apart."""
        loads = address_loads(self.function) if self.function else ()
        here = (os.path.basename(load.file), load.line)  # a cached binary may come from a copy of the file
        names = [name for file, line, name in loads if (os.path.basename(file), line) == here]
        tensors = nested.tensors_in([self.arguments.get(name) for name in names])
        return any(each.untyped_storage().data_ptr() == extent.address for each in tensors)


class _Found(NamedTuple):
    """Of a batch of cells, those with a conflict: a row for each."""

    addresses: Array
    sizes: Array
    is_read: Array
    stores: Array  # who made them
    others: Array
    sample: Pairs  # one whole pair, of a cell that is read if there is one
    atomics: Atomics  # of the run in which it was made


class _Stored(NamedTuple):
    """What a launch stored to one tensor."""

    first: Array  # a record
    size: int  # bytes
    has_atomics: bool


def trace_of(launches: Launches) -> Trace:
    launches.trace = launches.trace or Trace()
    return launches.trace


def watches_loads(trace: Trace, extent: Extent) -> bool:
    """Whether loads from a tensor matter even in a launch that does not write it."""
    return extent.poison is not None or bool(unread_in(trace, extent))


def notes_stores(extent: Extent) -> bool:
    """Whether any store to a tensor matters, since it may be an input."""
    return bool(extent.block and extent.block.may_be_an_input) and extent.poison is None


def unread_in(trace: Trace, extent: Extent) -> list[Clashes]:
    earlier = (*trace.races, *trace.missing_barriers)
    return [each for each in earlier if each.start == extent.address and not each.is_read.all()]


def unknown_memory(addresses: Array) -> Extent:
    """Where pointers that a kernel made from integers led."""
    return Extent.dense("memory that no argument shows", int(addresses.min()), 1, int(np.ptp(addresses)) + WIDEST)


class Analysis:
    def __init__(self, launches: Launches, sites: SiteTable, call: KernelCall, no_warps: str) -> None:
        """`no_warps` says why a record may have no warp."""
        self._launches, self.sites, self._call, self._no_warps = launches, sites, call, no_warps
        self._races: dict[Extent, list[_Found]] = defaultdict(list)
        self._barriers: dict[Extent, list[_Found]] = defaultdict(list)
        self._incomplete: dict[Extent, list[_Found]] = defaultdict(list)
        self._stores: dict[Extent, _Stored] = {}
        self.trace = trace_of(launches)
        self.trace.launches += 1

    def order_by(self, atomics: Atomics) -> None:
        """Goes before the records of each run of the launch, since each has a schedule of its own."""
        self._atomics, self._ordering = atomics, cache(partial(_ordering_of, atomics, self.sites))

    def examine(self, extent: Extent, records: Array) -> None:
        """`records` lie in the extent, sorted by address. They may come in parts that share no byte."""
        sites, waived = self.sites, self._launches.waived
        if extent.poison is not None:
            poison.note_loads(self.trace, extent, records, sites)
        for clashes in unread_in(self.trace, extent):
            clashes.is_read |= _are_read(clashes.addresses, clashes.sizes, records, sites)
        writes = sites.writes(records)
        if not writes.any():
            return
        if notes_stores(extent) and extent.name not in self.trace.stores:
            self._note_stores(extent, records, writes)
        with_copies = self._launches.level is Level.THOROUGH
        if conflicts.has_blind_spot(records, sites, writes):
            self._blind()
        for batch, by_programs in conflicts.contested(records, sites, writes):
            cells = batch.records
            if "races" not in waived and by_programs:
                found = conflicts.between_programs(cells, sites, partial(self._call.makes_address, extent))
                self._races[extent] += self._by_cell(self._unordered(found), batch)
            if "barriers" not in waived and (cells["warp"] != ANY_WARP).any():
                self._barriers[extent] += self._by_cell(conflicts.between_warps(cells, sites, with_copies), batch)
            if "barriers" not in waived and sites.of(cells, "is_deferred").any():
                self._incomplete[extent] += self._by_cell(conflicts.before_completion(cells, sites), batch)

    def finish(self) -> None:
        """Follows the launch's last records."""
        self._keep(self._races, self.trace.races, self._lack)
        self._keep(self._barriers, self.trace.missing_barriers, lambda _: Lack.BARRIER)
        self._keep(self._incomplete, self.trace.missing_barriers, lambda _: Lack.COMPLETION)
        for extent, (first, size, has_atomics) in self._stores.items():
            is_lock = has_atomics and not extent.block.dtype.is_floating_point
            element = Element(extent.name, extent.geometry, (int(first["address"]) - extent.address) // extent.itemsize)
            store = Store(
                element, -(-size // extent.itemsize), _access(self.sites.all, self._call.grid, first), is_lock
            )
            self.trace.stores.setdefault(extent.name, store)
        # The atomics lead back to the recorder. In that cycle its buffer and the launch's tensors would stay allocated.
        self.order_by(lambda: np.zeros(0, RECORD))
        for found in (self._races, self._barriers, self._incomplete):
            found.clear()

    def note_more_stores(self, extent: Extent, size: int) -> None:
        """So many more bytes are stored to, by records that `examine` is not shown."""
        if stored := self._stores.get(extent):
            self._stores[extent] = stored._replace(size=stored.size + size)

    def _blind(self) -> None:
        self.trace.not_checked(
            "warps-unknown", f"barriers between the warps of a program: {self._no_warps}", "barriers"
        )

    def _ordered(self, found: Pairs) -> Array:
        """What cannot be told counts as ordered, and makes the launch too long."""
        try:
            ordering = self._ordering()
        except TooLongError as error:
            self.trace.too_long = str(error)
            return np.ones(len(found.stores), dtype=bool)
        ordered = ordering.orders(*found)
        if ordering.has_given_up:
            self.trace.too_long = "its programs are ordered by too many fences or chains of atomics"
        return ordered

    def _unordered(self, found: Pairs) -> Pairs:
        if not len(found.stores):
            return found
        ordered = self._ordered(found)
        if (found.stores["warp"][ordered] == ANY_WARP).any():
            self._blind()
        found = found.take(np.flatnonzero(~ordered))
        have_values = self.sites.of(found.stores, "has_value") & self.sites.of(found.others, "has_value")
        may_be_equal = (self.sites.of(found.others, "op") == Op.STORE) & ~have_values
        if may_be_equal.any():
            self.trace.not_checked(
                "descriptor-values",
                "whether programs that store to one place by descriptor store equal values",
                "races",
            )
        return found.take(np.flatnonzero(~may_be_equal))

    def _lack(self, found: _Found) -> Lack:
        pair, atomics = found.sample, found.atomics()
        if Ordering(atomics, self.sites, any_warp=True).orders(*pair).all():
            return Lack.BARRIER
        at_once = SiteTable([site._replace(is_deferred=False) for site in self.sites.all])
        if Ordering(atomics, at_once, any_warp=True).orders(*pair).all():
            return Lack.COMPLETION
        pretended = Ordering(atomics, at_once, any_warp=True, any_sem=True)
        if pretended.orders(*pair).all():
            return Lack.SEM
        return Lack.ATOMICS if pretended.is_empty else Lack.EARLIER_ACCESS

    def _by_cell(self, found: Pairs, batch: Cells) -> list[_Found]:
        """One pair for each cell. A load explains a race better than a second store does."""
        if not len(found.stores):
            return []
        order = np.lexsort((self.sites.of(found.others, "op"), found.stores["address"]))
        addresses, firsts = np.unique(found.stores["address"][order], return_index=True)
        found, sizes = found.take(order[firsts]), np.full(len(addresses), batch.size, np.int8)
        is_read = np.isin(addresses, batch.records["address"][_reads(batch.records, self.sites)])
        stores, others = (side[list(_WHO.names or ())].astype(_WHO) for side in found)
        return [_Found(addresses, sizes, is_read, stores, others, found.take([is_read.argmax()]), self._atomics)]

    def _keep(self, found: dict[Extent, list[_Found]], kept: list[Clashes], lack: Callable[[_Found], Lack]) -> None:
        for extent, batches in found.items():
            # Conflicts on cells that nobody reads may turn out not to count, so they must not crowd out others.
            certain = {each.lines for each in kept if each.is_read.any()}
            if not batches or len(certain) >= MOST_REPORTED:
                continue
            columns = [np.concatenate(column) for column in list(zip(*batches, strict=True))[:5]]
            order = np.argsort(columns[0], kind="stable")
            addresses, sizes, is_read, stores, others = (column[order] for column in columns)
            sample = max(batches, key=lambda batch: batch.is_read.any())
            accesses = partial(_accesses, self.sites.all, self._call.grid, stores, others)
            place = (extent.name, extent.geometry, extent.address, extent.itemsize)
            clashes = Clashes(*place, addresses, sizes, is_read, accesses)
            if clashes.lines not in certain:  # a kernel that is launched again shows the same fault again
                clashes.lack = lack(sample)
                kept.append(clashes)

    def _note_stores(self, extent: Extent, records: Array, writes: Array) -> None:
        rows = np.flatnonzero(writes)
        is_new = np.diff(records["address"][rows], prepend=-1) > 0
        first, size, has_atomics = self._stores.get(extent, _Stored(records[rows[0]], 0, False))
        size += int(self.sites.of(records, "size")[rows[is_new]].sum())
        has_atomics |= bool((self.sites.of(records, "op") > Op.STORE).any())
        self._stores[extent] = _Stored(first, size, has_atomics)


def _ordering_of(atomics: Atomics, sites: SiteTable) -> Ordering:
    return Ordering(atomics(), sites)


def _reads(records: Array, sites: SiteTable) -> Array:
    return (sites.of(records, "op") == Op.LOAD) | sites.of(records, "polls")


def _are_read(addresses: Array, sizes: Array, records: Array, sites: SiteTable) -> Array:
    """For each cell, whether one of the records, which are sorted by address, reads a byte of it."""
    loads = records[_reads(records, sites)]
    reach = np.maximum.accumulate(np.append(0, loads["address"] + sites.of(loads, "size")))
    return reach[np.searchsorted(loads["address"], addresses + sizes)] > addresses


def _accesses(
    sites: Sequence[AccessSite], grid: tuple[int, ...], stores: Array, others: Array, row: int
) -> tuple[TracedAccess, TracedAccess]:
    return _access(sites, grid, stores[row]), _access(sites, grid, others[row])


def _access(sites: Sequence[AccessSite], grid: tuple[int, ...], record: Array) -> TracedAccess:
    site, warp = sites[record["site"]], int(record["warp"])
    x, y, z = map(int, np.unravel_index(record["program"], grid, order="F"))
    is_atomic = site.op > Op.STORE
    return TracedAccess(site.writes, is_atomic, (x, y, z), None if warp == ANY_WARP else warp, site.file, site.line)
