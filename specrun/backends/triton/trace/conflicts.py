"""The conflicts among the cells of one tensor: between programs, and between the warps of a program."""

from typing import NamedTuple

import numpy as np

from specrun.backends.triton.trace import pairs
from specrun.backends.triton.trace.records import ANY_WARP, EPOCH_SHIFT, Array, Op, Sites


class Pairs(NamedTuple):
    """Two arrays of records, row by row."""

    stores: Array
    others: Array

    def take(self, rows: Array) -> "Pairs":
        return Pairs(self.stores.take(rows), self.others.take(rows))


def between_programs(cells: Array, sites: Sites) -> Pairs:
    """Those that only atomics can have ordered."""
    cells = cells.take(np.lexsort((cells["time"], cells["address"])))
    group, program, op = pairs.numbered(cells["address"]), cells["program"], sites.of(cells, "op")
    stores, others = _clashes(cells, sites, group, program)
    # All atomics on one cell are ordered, whatever their `sem`: who has drawn the last ticket may reset the counter.
    if stores.size and (draws := sites.of(cells, "polls") & (op == Op.ATOMIC_UPDATE)).any():
        is_reset = pairs.follows_own(group, program, draws)[stores] & (op[others] == Op.ATOMIC_UPDATE)
        stores, others = stores[~is_reset], others[~is_reset]
    return Pairs(cells.take(stores), cells.take(others))


def between_warps(cells: Array, sites: Sites, with_copies: bool) -> Pairs:
    """Those with no barrier between them.

    Every warp loads its own copy of a scalar or a small tile, and one of them stores it. If the store comes second,
    a slow warp may see it, but hardly ever does: that counts only `with_copies`.
    """
    cells = cells.take(np.flatnonzero(cells["warp"] != ANY_WARP))
    cells = cells.take(np.lexsort((cells["moment"], cells["program"], cells["address"])))
    group = pairs.numbered(cells["address"], cells["program"], cells["moment"] >> EPOCH_SHIFT)
    if not pairs.any_meet(group, cells["warp"]):  # barriers part them all, as in most right kernels
        return Pairs(cells[:0], cells[:0])
    op, writes, warp = sites.of(cells, "op"), sites.writes(cells), cells["warp"]
    loads = op == Op.LOAD
    stores, others = _clashes(cells, sites, group, warp)
    if stores.size and not with_copies:
        is_copy = (others < stores) & loads[others] & pairs.follows_own(group, warp, loads)[stores]
        stores, others = stores[~is_copy], others[~is_copy]
    if (updates := writes & (op != Op.STORE)).any():
        atomics, late = pairs.after_writes(group, warp, updates, loads & ~sites.of(cells, "is_volatile"))
        stores, others = np.concatenate([stores, atomics]), np.concatenate([others, late])
    return Pairs(cells.take(stores), cells.take(others))


def has_blind_spot(records: Array, sites: Sites, writes: Array) -> bool:
    """Whether a program may need a barrier that cannot be judged for want of warps. `records` are sorted by address."""
    is_blind = records["warp"] == ANY_WARP
    if not is_blind.any():
        return False
    overlaps = np.diff(records["address"]) < sites.of(records, "size")[:-1]
    if not overlaps.any():
        return False
    is_plain = sites.of(records, "op") <= Op.STORE
    meet = overlaps & (np.diff(records["program"]) == 0) & (np.diff(records["moment"] >> EPOCH_SHIFT) == 0)
    for holds in (writes, is_blind, is_plain):
        meet &= holds[1:] | holds[:-1]
    return bool(meet.any())


def _clashes(cells: Array, sites: Sites, group: Array, actor: Array) -> tuple[Array, Array]:
    is_store = sites.of(cells, "op") == Op.STORE
    unlike_any_other = ~np.arange(len(cells), dtype=np.uint64)
    value = np.where(sites.of(cells, "has_value"), cells["low"], unlike_any_other)
    return pairs.clashes(group, actor, value, is_store, sites.writes(cells) & ~is_store)
