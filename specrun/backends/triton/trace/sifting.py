"""Drops, on the GPU, the records of a long trace that cannot show a fault. Only the rest travel to the host.

The idea. In a large launch nearly every byte is written by one warp and touched by no other, so sorting the records by
address leaves most of them alone. Records that share a byte form a cluster, and a cluster is kept or dropped whole.

The invariant: the analysis finds in what is kept all that it would find in the whole. So a cluster is kept if

- it has a write, two actors, and an access that is no full atomic, as `conflicts.contested` asks, unless it is all
  stores of one value to the same bytes, or it is one program's, whose warps keep to `conflicts.between_warps`, or each
  of its records happens before the next, as under a lock;
- a record of it is not plainly inside one tensor;
- a record of it may order programs, or is a load that gave poison or that an earlier conflict waits for; or
- it has the first write to a tensor, or the first atomic, by which a store to an input may be reported.

It uses only operations of torch, and so is tested on the host.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import torch

from specrun.backends.protocol import Launches
from specrun.backends.triton.extents import Extent
from specrun.backends.triton.trace.analysis import notes_stores, trace_of, unread_in
from specrun.backends.triton.trace.ordering import Ordering
from specrun.backends.triton.trace.records import EPOCH_SHIFT, MOST_WARPS, NEVER, RECORD, Array, Op, SiteTable
from specrun.model.checks import Level

_FIELDS: Any = RECORD.fields
_OFFSETS = {name: offset for name, (_, offset) in _FIELDS.items()}


class Log:
    """The records that a traced kernel wrote, on whichever device they lie."""

    def __init__(self, written: torch.Tensor, sites: SiteTable) -> None:
        """`written` has their bytes."""
        self._rows, self.sites = written.view(-1, RECORD.itemsize), sites

    def __len__(self) -> int:
        return len(self._rows)

    def field(self, name: str) -> torch.Tensor:
        size, offset = RECORD[name].itemsize, _OFFSETS[name]
        return self._rows.view(_integers_of(size))[:, offset // size]

    def of_site(self, values: Any) -> torch.Tensor:
        """`values` has one for each site, or names a field of `AccessSite`."""
        if isinstance(values, str):
            values = [getattr(site, values) for site in self.sites.all]
        return torch.as_tensor(values, device=self._rows.device)[self._site_numbers]

    @cached_property
    def _site_numbers(self) -> torch.Tensor:
        """Reading one field costs nearly as much as reading the whole records."""
        return self.field("site").int()

    def take(self, rows: torch.Tensor | slice) -> "Log":
        return Log(self._rows.view(torch.int64)[rows].view(torch.uint8), self.sites)

    def by_address(self) -> "Log":
        return self.take(self.field("address").argsort(stable=True))

    def __getitem__(self, rows: slice) -> Array:
        """On the host."""
        return self._rows[rows].cpu().numpy().reshape(-1).view(RECORD)

    def outside(self, lowest: Array, highest: Array) -> "Log":
        """The records whose address is not within these, which are by site."""
        addresses = self.field("address")
        return self.take((addresses < self.of_site(lowest)) | (addresses > self.of_site(highest)))


def sifted(
    log: Log, reach: Mapping[Extent, Array], launches: Launches, use_table: Array | None
) -> tuple[Log, dict[Extent, int]]:
    """What is kept of a sorted log, and how many bytes of each tensor the dropped records have written.

    `reach` tells for each tensor which sites may touch it. `use_table` tells by site and warp whether what is loaded is
    used; it is None if the records' warps mean nothing.
    """
    sites, has_warps = log.sites, use_table is not None
    addresses, sizes, writes = log.field("address").contiguous(), log.of_site("size"), _writes(log)
    # A cluster ends where as many records have ended as have begun.
    joins = torch.zeros_like(writes)
    joins[1:] = (addresses + sizes).sort().values[:-1] > addresses[1:]
    clusters = (~joins).cumsum(0)

    def in_a_cluster_with(marked: torch.Tensor) -> torch.Tensor:
        has_one = torch.zeros(len(log) + 1, dtype=torch.bool, device=marked.device)
        return has_one.index_fill_(0, clusters[marked], True)[clusters]

    is_new_actor = joins.clone()
    if has_warps:
        is_new_actor[1:] &= (log.field("program").diff() != 0) | (log.field("warp").diff() != 0)
    is_plain = log.of_site([site.op <= Op.STORE or site.is_local for site in sites.all])
    matters = in_a_cluster_with(is_new_actor) & in_a_cluster_with(writes) & in_a_cluster_with(is_plain)
    if has_warps and matters.any():
        matters &= in_a_cluster_with(joins & ~_repeats_a_store(log))
        is_between_programs = joins.clone()
        is_between_programs[1:] &= log.field("program").diff() != 0
        is_between_warps = _may_lack_a_barrier(log, clusters, writes, use_table, launches.level is Level.THOROUGH)
        matters &= in_a_cluster_with(is_between_programs | is_between_warps)
    if any(site.polls for site in sites.all):
        if has_warps and matters.any():
            matters &= in_a_cluster_with(_may_be_out_of_turn(log, joins & matters))
        matters |= log.of_site("can_order")

    edges = torch.tensor([[each.address, each.end] for each in reach], dtype=torch.int64, device=addresses.device)
    spans = zip(reach, torch.searchsorted(addresses, edges).tolist(), strict=True)
    rows_of = {extent: slice(start, end) for extent, (start, end) in spans if start < end}
    homes = torch.zeros_like(addresses, dtype=torch.int8)
    for extent, rows in rows_of.items():
        homes[rows] += 1
        matters[rows] |= _matter_to(extent, log.take(rows), reach[extent], launches, writes[rows])
    is_kept = in_a_cluster_with(matters | (homes != 1))

    stored, is_dropped_write = {}, writes & ~is_kept
    for extent, rows in rows_of.items():
        if not notes_stores(extent):
            continue
        starts, lengths = addresses[rows][is_dropped_write[rows]], sizes[rows][is_dropped_write[rows]]
        if len(starts):
            stored[extent] = int(lengths[0] + lengths[1:][starts.diff() > 0].sum())
    return log.take(is_kept), stored


def _may_lack_a_barrier(
    log: Log, clusters: torch.Tensor, writes: torch.Tensor, use_table: Array, with_copies: bool
) -> torch.Tensor:
    """Which records lie between the same two barriers as others of their cluster, and may conflict with them."""
    moments, warps = log.field("moment"), log.field("warp").long()
    keys, groups = torch.unique(clusters << EPOCH_SHIFT | moments >> EPOCH_SHIFT, return_inverse=True)
    is_used = torch.as_tensor(use_table, device=warps.device)[log.field("site").long(), warps]

    def most(values: torch.Tensor, chosen: torch.Tensor) -> torch.Tensor:
        """In each record's group."""
        nothing = torch.full_like(keys, -NEVER)
        return nothing.scatter_reduce_(0, groups, values.long().where(chosen, -NEVER), "amax")[groups]

    writer, first_write = most(warps, writes), -most(-moments, writes)
    is_anothers = is_used & (writer >= 0) & (warps != writer)
    if with_copies:
        return is_anothers
    # Several warps may load the very bytes that one of them then stores.
    ops, places = log.of_site("op"), log.field("address") * 64 + log.of_site("size")
    is_early_load = (ops == Op.LOAD) & (moments < first_write)
    is_odd = (places != most(places, writes)) | (ops > Op.STORE) | (is_anothers & ~is_early_load)
    writer_has_loaded = most(warps, is_used & is_early_load & (warps == writer)) >= 0
    return is_anothers & ((most(warps, is_odd) >= 0) | ~writer_has_loaded)


def _may_be_out_of_turn(log: Log, chosen: torch.Tensor) -> torch.Tensor:
    """Of the chosen records, those that are not sure to happen after the record before them."""
    programs, warps, moments = map(log.field, ("program", "warp", "moment"))
    is_handed_over, follows = chosen.clone(), torch.zeros_like(chosen)
    is_handed_over[1:] &= programs.diff() != 0
    follows[1:] = ((warps.diff() == 0) & (moments.diff() >= 0)) | ((moments >> EPOCH_SHIFT).diff() > 0)
    if len(rows := is_handed_over.nonzero()[:, 0]):
        # The lanes of a warp all ask the same, so the host hears from one of them.
        steps = _numbered(programs.long() * MOST_WARPS + warps, torch.unique(moments, return_inverse=True)[1])
        questions = _numbered(steps[rows - 1], steps[rows])
        asking = rows.new_empty(int(questions.max()) + 1).scatter_(0, questions, rows)
        ordering = Ordering(log.take(log.of_site("can_order"))[:], log.sites)
        answers = ordering.plainly_precede(log.take(asking - 1)[:], log.take(asking)[:])
        follows[rows] = torch.as_tensor(answers, device=rows.device)[questions]
    return chosen & ~follows


def _numbered(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """A number from 0 for each distinct pair. Neither has a negative value."""
    numbers: torch.Tensor = torch.unique(first * (second.max() + 1) + second, return_inverse=True)[1]
    return numbers


def _repeats_a_store(log: Log) -> torch.Tensor:
    """Which records are plain stores, like the record before them, and of the same value to the same bytes."""
    is_store = log.of_site([site.op is Op.STORE and site.has_value and not site.is_deferred for site in log.sites.all])
    repeats = torch.zeros_like(is_store)
    repeats[1:] = is_store[1:] & is_store[:-1]
    for column in (log.of_site("size"), *map(log.field, ("address", "low", "high"))):
        repeats[1:] &= column[1:] == column[:-1]
    return repeats


def _matter_to(extent: Extent, log: Log, reach: Array, launches: Launches, writes: torch.Tensor) -> torch.Tensor:
    """Which records matter even alone. All of them start between the tensor's first byte and its last."""
    ops = log.of_site("op")
    matters: torch.Tensor = ~(extent.holds(log.field("address"), log.of_site("size")) & log.of_site(reach))
    if unread_in(trace_of(launches), extent):
        matters |= ops == Op.LOAD
    if extent.poison is not None:
        half = 2 ** (8 * extent.itemsize - 1)
        elements = torch.stack([log.field("low"), log.field("high")], dim=1).view(_integers_of(extent.itemsize))
        gave_poison = (elements == (extent.poison + half) % (2 * half) - half).any(dim=1)
        matters |= (ops == Op.LOAD) & (gave_poison | ~log.of_site("has_value"))
    for is_of_the_kind in (writes, ops > Op.STORE) if notes_stores(extent) else ():
        matters[is_of_the_kind.byte().argmax()] = True
    return matters


def _writes(log: Log) -> torch.Tensor:
    if not any(site.zero_is_idle for site in log.sites.all):
        return log.of_site("writes")
    is_idle = log.of_site("zero_is_idle") & (log.field("low") == 0) & (log.field("high") == 0)
    return log.of_site("writes") & ~is_idle


def _integers_of(size: int) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, f"int{8 * size}")
    return dtype
