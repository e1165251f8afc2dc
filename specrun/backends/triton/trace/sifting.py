"""Drops, on the GPU, the records of a long trace that cannot show a fault. Only the rest travel to the host.

The idea. In a large launch nearly every byte is written by one warp and touched by no other, so sorting the records by
address leaves most of them alone. Records that share a byte form a cluster, and a cluster is kept or dropped whole.

The invariant: the analysis finds in what is kept all that it would find in the whole. So a cluster is kept if

- it has a write, two actors, and an access that is no full atomic, as `conflicts.contested` asks, unless it is all
  stores of one value to the same bytes;
- a record of it is not plainly inside one tensor;
- a record of it may order programs, or is a load that gave poison or that an earlier conflict waits for; or
- it has the first write to a tensor, or the first atomic, by which a store to an input is reported.

Each lane of a warp records its own load of a scalar. They are one access to the analysis, so only the first is kept.

It uses only operations of torch, and so is tested on the host.
"""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import torch

from specrun.backends.trace_results import Trace
from specrun.backends.triton.extents import Extent
from specrun.backends.triton.trace.analysis import unread_in
from specrun.backends.triton.trace.records import RECORD, Array, Op, SiteTable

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
    log: Log, sites: SiteTable, reach: Mapping[Extent, Array], trace: Trace, *, has_warps: bool
) -> tuple[Log, dict[Extent, int]]:
    """What is kept of a sorted log, and how many bytes of each tensor the dropped records have written.

    `reach` tells for each tensor which sites may touch it.
    """
    addresses, sizes, writes = log.field("address").contiguous(), log.of_site("size"), _writes(log, sites)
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
        matters &= in_a_cluster_with(joins & ~_repeats_a_store(log, sites))
    if any(site.polls for site in sites.all):
        matters |= log.of_site("can_order")

    edges = torch.tensor([[each.address, each.end] for each in reach], dtype=torch.int64, device=addresses.device)
    spans = zip(reach, torch.searchsorted(addresses, edges).tolist(), strict=True)
    rows_of = {extent: slice(start, end) for extent, (start, end) in spans if start < end}
    homes = torch.zeros_like(addresses, dtype=torch.int8)
    for extent, rows in rows_of.items():
        homes[rows] += 1
        matters[rows] |= _matter_to(extent, log.take(rows), reach[extent], trace, writes[rows])
    is_kept = in_a_cluster_with(matters | (homes != 1))

    stored, is_dropped_write = {}, writes & ~is_kept
    for extent, rows in rows_of.items():
        starts, lengths = addresses[rows][is_dropped_write[rows]], sizes[rows][is_dropped_write[rows]]
        if len(starts):
            stored[extent] = int(lengths[0] + lengths[1:][starts.diff() > 0].sum())
    kept = log.take(is_kept)
    return kept.take(~_repeats_a_load(kept, sites)), stored


def _repeats_a_load(log: Log, sites: SiteTable) -> torch.Tensor:
    """Which records are plain loads that differ from the record before them only in their time."""
    is_load = log.of_site([site.op is Op.LOAD and not site.can_order for site in sites.all])
    return _are_alike(is_load, map(log.field, ("address", "moment", "low", "high", "program", "site", "warp")))


def _repeats_a_store(log: Log, sites: SiteTable) -> torch.Tensor:
    """Which records are plain stores, like the record before them, and of the same value to the same bytes."""
    is_store = log.of_site([site.op is Op.STORE and site.has_value and not site.is_deferred for site in sites.all])
    return _are_alike(is_store, (log.of_site("size"), *map(log.field, ("address", "low", "high"))))


def _are_alike(chosen: torch.Tensor, columns: Iterable[torch.Tensor]) -> torch.Tensor:
    """Which chosen rows follow a chosen one that is equal in all these columns."""
    repeats = torch.zeros_like(chosen)
    repeats[1:] = chosen[1:] & chosen[:-1]
    for column in columns:
        repeats[1:] &= column[1:] == column[:-1]
    return repeats


def _matter_to(extent: Extent, log: Log, reach: Array, trace: Trace, writes: torch.Tensor) -> torch.Tensor:
    """Which records matter even alone. All of them start between the tensor's first byte and its last."""
    ops = log.of_site("op")
    matters: torch.Tensor = ~(extent.holds(log.field("address"), log.of_site("size")) & log.of_site(reach))
    if unread_in(trace, extent):
        matters |= ops == Op.LOAD
    if extent.poison is not None:
        half = 2 ** (8 * extent.itemsize - 1)
        elements = torch.stack([log.field("low"), log.field("high")], dim=1).view(_integers_of(extent.itemsize))
        gave_poison = (elements == (extent.poison + half) % (2 * half) - half).any(dim=1)
        matters |= (ops == Op.LOAD) & (gave_poison | ~log.of_site("has_value"))
    for is_of_the_kind in (writes, ops > Op.STORE):
        matters[is_of_the_kind.byte().argmax()] = True
    return matters


def _writes(log: Log, sites: SiteTable) -> torch.Tensor:
    if not any(site.zero_is_idle for site in sites.all):
        return log.of_site("writes")
    is_idle = log.of_site("zero_is_idle") & (log.field("low") == 0) & (log.field("high") == 0)
    return log.of_site("writes") & ~is_idle


def _integers_of(size: int) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, f"int{8 * size}")
    return dtype
