"""Turns what a traced kernel wrote into the records that the analysis takes, and checks their bounds on the way.

A long trace is read a part at a time, so that the host needs the same memory whatever its length.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from specrun.backends.protocol import Launches
from specrun.backends.trace_results import MOST_REPORTED
from specrun.backends.triton.extents import Extent, stray_finding
from specrun.backends.triton.trace.analysis import Analysis, KernelCall, trace_of, unknown_memory, watches_loads
from specrun.backends.triton.trace.binary import TracedBinary
from specrun.backends.triton.trace.descriptors import Boxes
from specrun.backends.triton.trace.ptx.rewriting import MOST_WARPS
from specrun.backends.triton.trace.ptx.survey import Spot, SpotKind
from specrun.backends.triton.trace.records import ANY_WARP, RECORD, Array, Op, SiteTable
from specrun.model.outcome import Finding, Kind

PART = 2**16  # records; a few megabytes, which stay in the processor's cache
_FEW_RECORDS = 2**15


class SortedOnDevice:
    """Records in the order of their addresses. A slice of them comes to the host as an array."""

    def __init__(self, rows: Any) -> None:
        self._rows = rows[rows[:, 0].argsort(stable=True)]

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: slice) -> Array:
        return _as_records(self._rows[rows])


def sorted_log(written: Any) -> Array | SortedOnDevice:
    """`written` is a tensor with the bytes that a traced kernel wrote. Many records sort far quicker on the GPU."""
    import torch

    rows = written.view(torch.int64).view(len(written) // RECORD.itemsize, RECORD.itemsize // 8)
    return SortedOnDevice(rows) if len(rows) > _FEW_RECORDS else by_address(_as_records(rows))


def by_address(records: Array) -> Array:
    return records.take(np.argsort(records["address"], kind="stable"))


def in_parts(records: Array | SortedOnDevice, sites: SiteTable) -> Iterator[Array]:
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


def _as_records(rows: Any) -> Array:
    return rows.cpu().numpy().reshape(-1).view(RECORD)


class Recorded(NamedTuple):
    records: Array | SortedOnDevice  # by address
    passed: Array  # by outlet and warp
    call: KernelCall
    extents: list[Extent]
    owners: list[Extent | None]  # by parameter
    arguments: list[Any]  # likewise
    is_whole: bool


def analyse(recorded: Recorded, binary: TracedBinary, launches: Launches) -> None:
    records, spots, metadata = recorded.records, list(binary.survey.spots), binary.kernel.metadata
    is_whole, is_unseen = recorded.is_whole, False
    no_warps = "the kernel runs in clusters" if metadata.num_ctas > 1 else binary.survey.no_warps
    if any(spot.kind is SpotKind.BOX for spot in spots):
        boxes = Boxes(spots, recorded.arguments, getattr(metadata, "tensordesc_meta", None) or [])
        trace = trace_of(launches)
        unwatched = [each for each in recorded.extents if not each.has_gaps and not watches_loads(trace, each)]
        records = by_address(boxes.expanded(records[:], unwatched, "time" if no_warps else "moment"))
        is_whole, is_unseen = is_whole and boxes.is_whole, boxes.has_unknown
    sites = SiteTable([spot.site for spot in spots])

    def parts() -> Iterator[Array]:
        for part in in_parts(records, sites):
            yield _without_warps(part, metadata.num_ctas) if no_warps else part

    @cache
    def atomics() -> Array:
        return np.concatenate([part[sites.of(part, "can_order").astype(bool)] for part in parts()])

    why_blind = no_warps or "the accesses of a tensor descriptor belong to no warp"
    analysis = Analysis(launches, sites, recorded.call, atomics, why_blind)
    if not is_whole:
        analysis.note_sampling()
    if is_unseen:
        analysis.trace.not_checked(
            "unknown-descriptor", "accesses by a kind of tensor descriptor that the trace cannot follow"
        )
    outside = np.concatenate([_examine(analysis, part, recorded, spots, binary.forges_pointers) for part in parts()])
    analysis.finish()
    if len(outside) and len(analysis.trace.strays) < MOST_REPORTED:
        finding = _stray(outside, spots, recorded, launches)
        if finding.at not in [known.at for known in analysis.trace.strays]:
            analysis.trace.strays.append(finding)


def _without_warps(records: Array, blocks_in_a_program: int) -> Array:
    records = records.copy()
    records["program"] //= blocks_in_a_program
    records["warp"], records["moment"] = ANY_WARP, records["time"]
    return records


def _examine(analysis: Analysis, records: Array, recorded: Recorded, spots: list[Spot], forges_pointers: bool) -> Array:
    """Shows the analysis each tensor's records. Gives those that are out of bounds."""
    sites, is_used = analysis.sites, _use_table(spots, recorded.passed)
    if (is_fence := sites.of(records, "op") == Op.FENCE).any():
        records = records[~is_fence]
    addresses = np.ascontiguousarray(records["address"])
    is_inside = np.zeros(len(records), dtype=bool)
    for extent in recorded.extents:
        rows = slice(*np.searchsorted(addresses, [extent.address, extent.end]))
        if len(part := records[rows]):
            is_inside[rows] |= extent.holds(part["address"], sites.of(part, "size"))
            is_inside[rows] &= _may_reach(extent, spots, recorded, forges_pointers).take(part["site"])
            analysis.examine(extent, _used(part, is_used))
    outside = records.take(np.flatnonzero(~is_inside))
    if not forges_pointers and None not in recorded.owners:
        return outside
    is_guarded = np.zeros(len(outside), dtype=bool)
    for extent in recorded.extents:
        is_guarded |= extent.guards(outside["address"])
    if len(unknown := _used(outside[~is_guarded], is_used)):
        analysis.examine(unknown_memory(unknown["address"]), unknown)
    return outside[is_guarded]


def _use_table(spots: list[Spot], passed: Array) -> Array:
    """By site and warp. Spare warps load a copy of a small tile and drop it. The last column is `ANY_WARP`'s."""
    table = np.ones((len(spots), MOST_WARPS + 1), dtype=bool)
    for number, spot in enumerate(spots):
        if spot.outlets and max(spot.outlets) < len(passed) and passed[spot.outlets].any():
            table[number, :MOST_WARPS] = passed[spot.outlets].any(axis=0)
    return table


def _used(records: Array, use_table: Array) -> Array:
    if use_table.all():
        return records
    is_used = use_table[records["site"], records["warp"]]
    return records if is_used.all() else records.take(np.flatnonzero(is_used))


def _owner(spot: Spot, recorded: Recorded) -> Extent | None:
    return None if spot.owner is None else recorded.owners[spot.owner]


def _may_reach(extent: Extent, spots: list[Spot], recorded: Recorded, forges_pointers: bool) -> Array:
    """By site. Torch packs tensors closely, so the end of one is the start of the next."""
    owners = [None if spot.is_indirect or forges_pointers else _owner(spot, recorded) for spot in spots]
    return np.array([each is None or (each.address < extent.end and extent.address < each.end) for each in owners])


def _stray(outside: Array, spots: list[Spot], recorded: Recorded, launches: Launches) -> Finding:
    """Of the line that strayed first in its program, counted in elements."""
    spot = spots[outside["site"][np.lexsort((outside["moment"], outside["program"]))[0]]]
    site, owner = spot.site, _owner(spot, recorded)
    alike = [n for n, each in enumerate(spots) if each.site[:4] == site[:4] and each.owner == spot.owner]
    starts = np.unique(outside["address"][np.isin(outside["site"], alike)])
    nearest = owner or min(recorded.extents, key=lambda extent: extent.distance(int(starts[0])))
    size = min(site.size, nearest.itemsize)
    elements = (starts[:, None] + np.arange(0, site.size, size)).ravel()
    kind = Kind.STRAY_WRITE if site.writes else Kind.STRAY_READ
    at = launches.locate(site.file, site.line)
    return stray_finding(recorded.extents, [nearest], elements[~nearest.holds(elements, size)], size, kind, at)
