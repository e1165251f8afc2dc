"""Turns what a traced kernel wrote into the records that the analysis takes, and checks their bounds on the way.

A long trace is read a part at a time, so that the host needs the same memory whatever its length.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from specrun.backends.protocol import Launches
from specrun.backends.trace_results import MOST_REPORTED
from specrun.backends.triton.extents import Extent, stray_finding, wild_finding
from specrun.backends.triton.trace import records as limits
from specrun.backends.triton.trace.analysis import Analysis, KernelCall, notes_stores, unknown_memory
from specrun.backends.triton.trace.binary import TracedBinary
from specrun.backends.triton.trace.descriptors import Boxes
from specrun.backends.triton.trace.ptx.survey import Spot, SpotKind
from specrun.backends.triton.trace.records import ANY_WARP, MOST_WARPS, Array, Op, PageShare, SiteTable
from specrun.model.outcome import Finding, Kind

if TYPE_CHECKING:
    from specrun.backends.triton.trace.sifting import Log

PART = 2**16  # records; a few megabytes, which stay in the processor's cache
FEW_RECORDS = 2**12  # are quicker sorted on the host
ALL_MEMORY = Extent.dense("memory", 2**12, 1, 2**57)  # no address outside of it is ever mapped


class Operands(NamedTuple):
    """What a launch works on."""

    extents: list[Extent]
    owners: list[Extent | None]  # by parameter
    arguments: list[Any]  # likewise
    unwatched: list[Extent]  # loads from these matter only if the launch writes them too


class TraceBounds:
    """Tells which records of a launch are out of bounds."""

    def __init__(self, binary: TracedBinary, spots: list[Spot], operands: Operands) -> None:
        self._spots, self._operands = spots, operands
        self.sites = SiteTable([spot.site for spot in spots])
        self.knows_all_memory = not binary.forges_pointers and None not in operands.owners
        self._forges_pointers = binary.forges_pointers

    @cached_property
    def reach(self) -> dict[Extent, Array]:
        """For each tensor, which sites may touch it."""
        # Torch packs tensors closely, so the end of one is the start of the next.
        owners = [None if spot.is_indirect or self._forges_pointers else self._owner(spot) for spot in self._spots]
        return {
            extent: np.array([not each or (each.address < extent.end and extent.address < each.end) for each in owners])
            for extent in self._operands.extents
        }

    def sort_out(self, records: Array) -> tuple[Array, Array]:
        """Of records that are sorted by address, masks of those that stray, and of those in memory that is unknown."""
        addresses = np.ascontiguousarray(records["address"])
        is_outside = np.ones(len(records), dtype=bool)
        for extent, reach in self.reach.items():
            rows = slice(*np.searchsorted(addresses, [extent.address, extent.end]))
            if len(part := records[rows]):
                is_outside[rows] &= ~(extent.holds(part["address"], self.sites.of(part, "size")) & reach[part["site"]])
        is_unknown = np.zeros_like(is_outside) if self.knows_all_memory else is_outside & ALL_MEMORY.holds(addresses, 1)
        for extent in self.reach if is_unknown.any() else ():
            is_unknown &= ~extent.guards(addresses)
        return is_outside & ~is_unknown, is_unknown

    def finding(self, strays: Array, launches: Launches) -> Finding:
        """Of the line that strayed first in its program, counted in elements."""
        spot, extents = self._spots[strays["site"][np.lexsort((strays["moment"], strays["program"]))[0]]], self.reach
        site, owner = spot.site, self._owner(spot)
        alike = [n for n, each in enumerate(self._spots) if each.site[:4] == site[:4] and each.owner == spot.owner]
        starts = np.unique(strays["address"][np.isin(strays["site"], alike)])
        kind, at = Kind.STRAY_WRITE if site.writes else Kind.STRAY_READ, launches.locate(site.file, site.line)
        is_in_no_tensor = not self.knows_all_memory and not any(each.guards(starts[0]) for each in extents)
        if not owner and (is_in_no_tensor or not extents):
            return wild_finding(int(starts[0]), kind, at)
        nearest = owner or min(extents, key=lambda extent: extent.distance(int(starts[0])))
        size = min(site.size, nearest.itemsize)
        elements = (starts[:, None] + np.arange(0, site.size, size)).ravel()
        return stray_finding(list(extents), [nearest], elements[~nearest.holds(elements, size)], size, kind, at)

    def _owner(self, spot: Spot) -> Extent | None:
        return None if spot.owner is None else self._operands.owners[spot.owner]


class Reader:
    """Of one launch, which may have been made once for each share of its addresses."""

    def __init__(self, binary: TracedBinary, launches: Launches, call: KernelCall, operands: Operands) -> None:
        self._binary, self._launches, self._operands = binary, launches, operands
        self._spots, metadata = list(binary.survey.spots), binary.kernel.metadata
        self._no_warps = "the kernel runs in clusters" if metadata.num_ctas > 1 else binary.survey.no_warps
        self._boxes = None
        if any(spot.kind is SpotKind.BOX for spot in self._spots):
            self._boxes = Boxes(self._spots, operands.arguments, getattr(metadata, "tensordesc_meta", None) or [])
        self.bounds = TraceBounds(binary, self._spots, operands)
        why_blind = self._no_warps or "the accesses of a tensor descriptor belong to no warp"
        self._analysis = Analysis(launches, self.bounds.sites, call, why_blind)
        self._strays: list[Array] = []

    def read(self, log: Log, passed: Array, share: PageShare) -> None:
        """`passed` is by outlet and warp."""
        analysis, sites = self._analysis, self.bounds.sites
        is_used = use_table(self._spots, passed)
        records, stored = self._sorted(log, is_used)

        def parts() -> Iterator[Array]:
            wholes: Iterable[Any] = [records]
            if self._boxes:
                clock = "time" if self._no_warps else "moment"
                outputs = [each for each in self._operands.extents if not each.has_gaps and not notes_stores(each)]
                wholes = map(by_address, self._boxes.expanded(records, self._operands.unwatched, clock, outputs))
            for whole in wholes:
                for part in in_parts(whole, sites):
                    yield _without_warps(part, self._binary.kernel.metadata.num_ctas) if self._no_warps else part

        @cache
        def atomics() -> Array:
            return np.concatenate([part[sites.of(part, "can_order").astype(bool)] for part in parts()])

        analysis.order_by(atomics)
        for part in parts() if len(records) else ():
            is_fence = sites.of(part, "op") == Op.FENCE
            if share != PageShare() or is_fence.any():  # what can order programs is there whatever the share
                part = part[share.holds(part["address"]) & ~is_fence]
            self._examine(part, is_used)
        for extent, size in stored.items():
            analysis.note_more_stores(extent, size)

    def note_strays(self, strays: Array) -> None:
        if len(strays) and sum(map(len, self._strays)) < limits.MOST_RECORDS:
            self._strays.append(strays)

    def finish(self) -> None:
        trace = self._analysis.trace
        self._analysis.finish()
        if self._boxes and self._boxes.has_unknown:
            text = "accesses by a kind of tensor descriptor that the trace cannot follow"
            trace.not_checked("unknown-descriptor", text)
        if self._strays and len(trace.strays) < MOST_REPORTED:
            finding = self.bounds.finding(np.concatenate(self._strays), self._launches)
            if finding.at not in [known.at for known in trace.strays]:
                trace.strays.append(finding)

    def _sorted(self, log: Log, is_used: Array) -> tuple[Any, dict[Extent, int]]:
        """The records that matter by address, and the bytes that the others have stored to each tensor."""
        from specrun.backends.triton.trace.sifting import sifted  # which needs torch

        if self._boxes or len(log) <= FEW_RECORDS:
            return by_address(log[:]), {}
        return sifted(log.by_address(), self.bounds.reach, self._launches, None if self._no_warps else is_used)

    def _examine(self, records: Array, is_used: Array) -> None:
        """Shows the analysis each tensor's records."""
        addresses = np.ascontiguousarray(records["address"])
        for extent in self._operands.extents:
            if len(part := records[slice(*np.searchsorted(addresses, [extent.address, extent.end]))]):
                self._analysis.examine(extent, _used(part, is_used))
        is_stray, is_unknown = self.bounds.sort_out(records)
        self.note_strays(records[is_stray])
        if len(unknown := _used(records[is_unknown], is_used)):
            self._analysis.examine(unknown_memory(unknown["address"]), unknown)


def by_address(records: Array) -> Array:
    return records.take(np.argsort(records["address"], kind="stable"))


def in_parts(records: Array | Log, sites: SiteTable) -> Iterator[Array]:
    """`records` are sorted by address. All those that touch one byte come in one part."""
    start, length = 0, PART
    while start + length < len(records):
        part = records[start : start + length]
        reach = np.maximum.accumulate(part["address"] + sites.of(part, "size"))
        cuts = 1 + np.flatnonzero(part["address"][1:] >= reach[:-1])
        if cuts.size:
            yield part[: cuts[-1]]
            start, length = start + int(cuts[-1]), PART
        else:
            length *= 2
    yield records[start:]


def _without_warps(records: Array, blocks_in_a_program: int) -> Array:
    records = records.copy()
    records["program"] //= blocks_in_a_program
    records["warp"], records["moment"] = ANY_WARP, records["time"]
    return records


def use_table(spots: list[Spot], passed: Array) -> Array:
    """By site and warp. Spare warps load a copy of a small tile and drop it. The last column is `ANY_WARP`'s."""
    table = np.ones((len(spots), MOST_WARPS + 1), dtype=bool)
    for number, spot in enumerate(spots):
        if spot.outlets and max(spot.outlets) < len(passed) and passed[spot.outlets].any():
            table[number, :MOST_WARPS] = passed[spot.outlets].any(axis=0)
    return table


def _used(records: Array, table: Array) -> Array:
    if table.all():
        return records
    is_used = table[records["site"], records["warp"]]
    return records if is_used.all() else records.take(np.flatnonzero(is_used))
