"""Turns what a traced kernel wrote into the records that the analysis takes, and checks their bounds on the way."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from specrun.backends.protocol import Launches
from specrun.backends.triton.extents import Extent, stray_finding
from specrun.backends.triton.trace.analysis import MOST_CONFLICTS, Analysis, unknown_memory
from specrun.backends.triton.trace.descriptors import Boxes
from specrun.backends.triton.trace.parts import SortedOnDevice, by_address, in_parts
from specrun.backends.triton.trace.ptx.rewriting import MOST_WARPS
from specrun.backends.triton.trace.ptx.survey import Role, Spot
from specrun.backends.triton.trace.records import ANY_WARP, Array, Op, Sites
from specrun.backends.triton.trace.twins import Twin
from specrun.model.outcome import Finding, Kind


class Recorded(NamedTuple):
    records: Array | SortedOnDevice  # by address
    passed: Array  # by outlet and warp
    grid: tuple[int, ...]
    extents: list[Extent]
    owners: list[Extent | None]  # by parameter
    arguments: list[Any]  # likewise
    is_whole: bool


def analyse(recorded: Recorded, twin: Twin, metadata: Any, launches: Launches) -> None:
    records, spots = recorded.records, list(twin.survey.spots)
    is_whole, is_unseen = recorded.is_whole, False
    if any(spot.role is Role.BOX for spot in spots):
        boxes = Boxes(spots, recorded.arguments, getattr(metadata, "tensordesc_meta", None) or [])
        records = by_address(boxes.expanded(records[:], recorded.extents))
        is_whole, is_unseen = is_whole and boxes.is_whole, boxes.has_unknown
    no_warps = "the kernel runs in clusters" if metadata.num_ctas > 1 else twin.survey.no_warps
    sites = Sites([spot.site for spot in spots])

    def parts() -> Iterator[Array]:
        for part in in_parts(records, sites):
            yield _without_warps(part, metadata.num_ctas) if no_warps else part

    @cache
    def atomics() -> Array:
        return np.concatenate([part[sites.of(part, "can_order").astype(bool)] for part in parts()])

    why_blind = no_warps or "the accesses of a tensor descriptor belong to no warp"
    analysis = Analysis(launches, sites, recorded.grid, atomics, why_blind)
    if not is_whole:
        analysis.note_sampling()
    if is_unseen:
        analysis.trace.unchecked["accesses by a kind of tensor descriptor that the trace cannot follow"] = None
    outside = np.concatenate([_examine(analysis, part, recorded, spots, twin.forges_pointers) for part in parts()])
    analysis.finish()
    if len(outside) and len(analysis.trace.strays) < MOST_CONFLICTS:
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
