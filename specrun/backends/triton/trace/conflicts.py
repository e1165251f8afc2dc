"""Finds the pairs of accesses to one tensor that conflict: between programs, and between the warps of a program.

The accesses are first cut into cells, so that two of them either share all their bytes or none. Then, on each cell,
only neighbours in time are paired: order is transitive, so if those are ordered, all are. That keeps the pairs about as
few as the accesses. Whether atomics order a pair of two programs is for `ordering` to say.

The functions at the end take arrays with one row for each access, sorted by group, and within a group by time.
A group is the accesses that could meet, numbered from 0; an actor is a program or a warp.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from specrun.backends.triton.trace.records import ANY_WARP, EPOCH_SHIFT, WIDEST, AccessSite, Array, Op, SiteTable

BATCH = 2**17  # records that are cut at once
_MIXER = np.uint64(0x9E37_79B9_7F4A_7C15)


@dataclass(frozen=True)
class Cells:
    size: int  # bytes
    records: Array  # one for each access to each cell; `low` alone stands for its value

    @classmethod
    def cut(cls, records: Array, sites: SiteTable, size: int) -> "Cells":
        counts = np.maximum(sites.of(records, "size") // size, 1)
        cells = np.repeat(records, counts)
        offsets = (np.arange(len(cells)) - np.repeat(np.cumsum(counts) - counts, counts)) * size
        cells["address"] += offsets
        if size == WIDEST:
            cells["low"] ^= cells["high"] * _MIXER
        else:
            words = np.where(offsets < 8, cells["low"], cells["high"])
            cells["low"] = (words >> (offsets % 8 * 8).astype(np.uint64)) & np.uint64(2 ** (8 * size) - 1)
        return cls(size, cells)


class Contested(NamedTuple):
    cells: Cells
    by_programs: bool  # else each cell is one program's, and only its warps contest it


def contested(records: Array, sites: SiteTable, writes: Array) -> Iterator[Contested]:
    """Leaves out what cannot conflict: bytes that nobody writes, that only one warp touches, or only full atomics.

    `records` are sorted by address.
    """
    addresses = records["address"]
    reach = np.maximum.accumulate(addresses + sites.of(records, "size"))
    joins = np.concatenate([[False], addresses[1:] < reach[:-1]])  # the cluster of the record before it
    if not joins.any():
        return
    is_new_program = joins & _changes(records["program"])
    is_new_actor = is_new_program | (joins & _changes(records["warp"]))
    if (is_deferred := sites.of(records, "is_deferred")).any():  # such a write runs beside the rest of its program
        is_new_actor |= joins & _changes(is_deferred, sites.of(records, "op"))
    if not is_new_actor.any():
        return
    firsts = np.flatnonzero(~joins)
    counts = np.diff(firsts, append=len(records))
    is_contested = np.ones(len(firsts), dtype=bool)
    for needed in (is_new_actor, writes, (sites.of(records, "op") <= Op.STORE) | sites.of(records, "is_local")):
        is_contested &= np.logical_or.reduceat(needed, firsts)
    if not is_contested.any():
        return
    kept = np.flatnonzero(np.repeat(is_contested, counts))
    ends = np.cumsum(counts[is_contested])
    for rows in np.split(kept, ends[np.flatnonzero(np.diff(ends // BATCH))]):
        batch = records.take(rows)
        bits = int(np.bitwise_or.reduce(batch["address"] | sites.of(batch, "size"))) | WIDEST
        yield Contested(Cells.cut(batch, sites, bits & -bits), bool(is_new_program[rows].any()))


class Pairs(NamedTuple):
    """Two arrays of records, row by row."""

    stores: Array
    others: Array

    def take(self, rows: Array) -> "Pairs":
        return Pairs(self.stores.take(rows), self.others.take(rows))


def between_programs(cells: Array, sites: SiteTable, makes_address: Callable[[AccessSite], bool]) -> Pairs:
    """Those that only atomics can have ordered. `makes_address` tells that of the value that a load gives."""
    cells = cells.take(np.lexsort((cells["time"], cells["address"])))
    group, program, op = _numbered(cells["address"]), cells["program"], sites.of(cells, "op")
    stores, others = _clashes(cells, sites, group, program)
    # All atomics on one cell are ordered, whatever their `sem`: who has drawn the last ticket may reset the counter.
    if stores.size and (draws := sites.of(cells, "polls") & (op == Op.ATOMIC_UPDATE)).any():
        is_reset = _follows_own(group, program, draws)[stores] & (op[others] == Op.ATOMIC_UPDATE)
        stores, others = stores[~is_reset], others[~is_reset]
    found = [(stores, others)]
    if (updates := sites.writes(cells) & (op != Op.STORE)).any():
        found.append(_stale_addresses(cells, sites, group, updates, makes_address))
        if (is_deferred := sites.of(cells, "is_deferred")).any():  # no release covers it before it is complete
            loads = (op == Op.LOAD) & ~sites.of(cells, "is_volatile")
            found.append(_around(group, program, updates & is_deferred, loads))
        if (is_local := sites.of(cells, "is_local")).any():
            found.append(_around(group, program, updates, is_local))
            found.append(_around(group, program, updates & is_local, (op > Op.STORE) & ~updates))
    stores, others = np.concatenate(found, axis=1)
    return Pairs(cells.take(stores), cells.take(others))


def _stale_addresses(
    cells: Array, sites: SiteTable, group: Array, updates: Array, makes_address: Callable[[AccessSite], bool]
) -> tuple[Array, Array]:
    """Rows of an atomic write, and of a plain load beside it whose value makes an address.

    Any other plain load beside atomics is taken for a hint, which may be stale. So is one beside a lock-free loop.
    """
    program, loads = cells["program"], sites.of(cells, "op") == Op.LOAD
    atomics, late = _around(group, program, updates & ~sites.of(cells, "retries"), loads)
    counts = np.isin(cells["site"][late], [n for n in np.unique(cells["site"][late]) if makes_address(sites.all[n])])
    if (is_volatile := sites.of(cells, "is_volatile")[late]).any():
        # A volatile load may wait for an index that another program hands over. Not so if its own program goes on
        # to add to that index: then the two were meant as one step.
        goes_on = _follows_own(-group[::-1], program[::-1], updates[::-1] & sites.of(cells, "zero_is_idle")[::-1])
        counts &= ~is_volatile | goes_on[::-1][late]
    return atomics[counts], late[counts]


def between_warps(cells: Array, sites: SiteTable, with_copies: bool) -> Pairs:
    """Those with no barrier between them.

    Every warp loads its own copy of a scalar or a small tile, and one of them stores it. If the store comes second,
    a slow warp may see it, but hardly ever does: that counts only `with_copies`.
    """
    cells = cells.take(np.flatnonzero(cells["warp"] != ANY_WARP))
    cells = cells.take(np.lexsort((cells["moment"], cells["program"], cells["address"])))
    group = _numbered(cells["address"], cells["program"], cells["moment"] >> EPOCH_SHIFT)
    if not _any_meet(group, cells["warp"]):  # barriers part them all, as in most right kernels
        return Pairs(cells[:0], cells[:0])
    op, writes, warp = sites.of(cells, "op"), sites.writes(cells), cells["warp"]
    loads = op == Op.LOAD
    stores, others = _clashes(cells, sites, group, warp)
    if stores.size and not with_copies:
        is_copy = (others < stores) & loads[others] & _follows_own(group, warp, loads)[stores]
        stores, others = stores[~is_copy], others[~is_copy]
    if (updates := writes & (op != Op.STORE)).any():
        atomics, late = _after_writes(group, warp, updates, loads & ~sites.of(cells, "is_volatile"))
        stores, others = np.concatenate([stores, atomics]), np.concatenate([others, late])
    return Pairs(cells.take(stores), cells.take(others))


def before_completion(cells: Array, sites: SiteTable) -> Pairs:
    """A write by descriptor, and a later access of another kind that its program makes before the write is complete."""
    cells = cells.take(np.lexsort((cells["moment"], cells["program"], cells["address"])))
    group, is_deferred = _numbered(cells["address"], cells["program"]), sites.of(cells, "is_deferred")
    kinds = (is_deferred & (sites.of(cells, "op") == op) for op in (Op.STORE, Op.ATOMIC_UPDATE))
    stores, others = np.concatenate([_after_writes(group, writes, writes, ~writes) for writes in kinds], axis=1)
    found = Pairs(cells.take(stores), cells.take(others))
    return found.take(np.flatnonzero(found.others["moment"] < found.stores["high"].astype(np.int64)))


def has_blind_spot(records: Array, sites: SiteTable, writes: Array) -> bool:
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


def _clashes(cells: Array, sites: SiteTable, group: Array, actor: Array) -> tuple[Array, Array]:
    is_store = sites.of(cells, "op") == Op.STORE
    unlike_any_other = ~np.arange(len(cells), dtype=np.uint64)
    value = np.where(sites.of(cells, "has_value"), cells["low"], unlike_any_other)
    return _neighbours(group, actor, value, is_store, sites.writes(cells) & ~is_store)


def _changes(*keys: Array) -> Array:
    """For each row, whether a key differs from the row before."""
    differs = np.zeros(len(keys[0]), dtype=bool)
    for key in keys:
        differs[1:] |= key[1:] != key[:-1]
    return differs


def _numbered(*keys: Array) -> Array:
    """Gives each stretch of rows with equal keys a number."""
    return np.cumsum(_changes(*keys))


def _any_meet(group: Array, actor: Array) -> bool:
    """Whether some group has two actors."""
    return bool((_changes(actor) & ~_changes(group)).any())


def _follows_own(group: Array, actor: Array, marked: Array) -> Array:
    """For each row, whether its actor has a marked row before it in its group."""
    order = np.lexsort((actor, group))
    owner = _numbered(group[order], actor[order])
    before = np.cumsum(marked[order]) - marked[order]
    result = np.empty(len(group), dtype=bool)
    result[order] = before > before[np.searchsorted(owner, owner)]
    return result


def _neighbours(group: Array, actor: Array, value: Array, stores: Array, updates: Array) -> tuple[Array, Array]:
    """Rows of a plain store, and of what it clashes with. `stores` and `updates` mark plain and atomic writes."""
    store_rows = np.flatnonzero(stores)
    if not store_rows.size:
        return store_rows, store_rows
    store_group = group[store_rows]
    same_value = _numbered(store_group, value[store_rows])
    # Where only one value is ever stored, whoever has stored it loads it back, whatever the others do.
    varies = np.zeros(group[-1] + 1, dtype=bool)
    varies[group[updates]] = True
    varies[store_group[1:][(np.diff(store_group) == 0) & (np.diff(same_value) != 0)]] = True
    matters = ~stores
    if not varies[store_group].all():
        matters &= varies[group] | ~_follows_own(group, actor, stores)
    other_rows = np.flatnonzero(matters)

    following = np.searchsorted(store_rows, other_rows)
    nearest, same_actor = following.clip(max=store_rows.size - 1), _numbered(store_group, actor[store_rows])
    is_own = actor[store_rows[nearest]] == actor[other_rows]
    past_its_own = np.searchsorted(same_actor, same_actor[nearest], side="right")
    candidates = [  # positions among the stores, and the rows that they are held against
        (following - 1, other_rows),
        (np.where(is_own, past_its_own, following), other_rows),
        (np.searchsorted(same_value, same_value, side="left") - 1, store_rows),
        (np.searchsorted(same_value, same_value, side="right"), store_rows),
    ]
    positions, others = (np.concatenate(side) for side in zip(*candidates, strict=True))
    exists = (positions >= 0) & (positions < store_rows.size)
    return _of_two_actors(group, actor, store_rows[positions[exists]], others[exists])


def _after_writes(group: Array, actor: Array, writes: Array, loads: Array) -> tuple[Array, Array]:
    """Rows of the last write before each load, and of that load."""
    last = np.maximum.accumulate(np.where(writes, np.arange(len(group)), -1))
    load_rows = np.flatnonzero(loads & (last >= 0))
    return _of_two_actors(group, actor, last[load_rows], load_rows)


def _around(group: Array, actor: Array, writes: Array, chosen: Array) -> tuple[Array, Array]:
    """Rows of the nearest writes of another actor before and after each chosen row, and of that row."""
    write_rows, rows = np.flatnonzero(writes), np.flatnonzero(chosen)
    if not write_rows.size:
        return write_rows, write_rows
    stretch, following, sides = _numbered(actor[write_rows]), np.searchsorted(write_rows, rows), []
    for position, step in ((following - 1, -1), (following, 0)):
        nearest = position.clip(0, write_rows.size - 1)
        past_its_own = np.searchsorted(stretch, stretch[nearest], side="left" if step else "right") + step
        sides.append(np.where(actor[write_rows[nearest]] == actor[rows], past_its_own, position))
    positions, rows = np.concatenate(sides), np.tile(rows, 2)
    exists = (positions >= 0) & (positions < write_rows.size)
    return _of_two_actors(group, actor, write_rows[positions[exists]], rows[exists])


def _of_two_actors(group: Array, actor: Array, first: Array, second: Array) -> tuple[Array, Array]:
    clash = (group[first] == group[second]) & (actor[first] != actor[second])
    return first[clash], second[clash]
