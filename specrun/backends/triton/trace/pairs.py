"""Finds the pairs of accesses that must be ordered. If those that are neighbours in time are, all are.

Every function takes arrays with one row for each access, sorted by group, and within a group by time.
A group is the accesses that could meet, numbered from 0; an actor is a program or a warp.
"""

import numpy as np

from specrun.backends.triton.trace.records import Array


def changes(*keys: Array) -> Array:
    """For each row, whether a key differs from the row before."""
    differs = np.zeros(len(keys[0]), dtype=bool)
    for key in keys:
        differs[1:] |= key[1:] != key[:-1]
    return differs


def numbered(*keys: Array) -> Array:
    """Gives each stretch of rows with equal keys a number."""
    return np.cumsum(changes(*keys))


def any_meet(group: Array, actor: Array) -> bool:
    """Whether some group has two actors."""
    return bool((changes(actor) & ~changes(group)).any())


def follows_own(group: Array, actor: Array, marked: Array) -> Array:
    """For each row, whether its actor has a marked row before it in its group."""
    order = np.lexsort((actor, group))
    owner = numbered(group[order], actor[order])
    before = np.cumsum(marked[order]) - marked[order]
    result = np.empty(len(group), dtype=bool)
    result[order] = before > before[np.searchsorted(owner, owner)]
    return result


def clashes(group: Array, actor: Array, value: Array, stores: Array, updates: Array) -> tuple[Array, Array]:
    """Rows of a plain store, and of what it clashes with. `stores` and `updates` mark plain and atomic writes."""
    store_rows = np.flatnonzero(stores)
    if not store_rows.size:
        return store_rows, store_rows
    store_group = group[store_rows]
    same_value = numbered(store_group, value[store_rows])
    # Where only one value is ever stored, whoever has stored it loads it back, whatever the others do.
    varies = np.zeros(group[-1] + 1, dtype=bool)
    varies[group[updates]] = True
    varies[store_group[1:][(np.diff(store_group) == 0) & (np.diff(same_value) != 0)]] = True
    matters = ~stores
    if not varies[store_group].all():
        matters &= varies[group] | ~follows_own(group, actor, stores)
    other_rows = np.flatnonzero(matters)

    following = np.searchsorted(store_rows, other_rows)
    nearest, same_actor = following.clip(max=store_rows.size - 1), numbered(store_group, actor[store_rows])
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


def after_writes(group: Array, actor: Array, writes: Array, loads: Array) -> tuple[Array, Array]:
    """Rows of the last write before each load, and of that load."""
    last = np.maximum.accumulate(np.where(writes, np.arange(len(group)), -1))
    load_rows = np.flatnonzero(loads & (last >= 0))
    return _of_two_actors(group, actor, last[load_rows], load_rows)


def _of_two_actors(group: Array, actor: Array, first: Array, second: Array) -> tuple[Array, Array]:
    clash = (group[first] == group[second]) & (actor[first] != actor[second])
    return first[clash], second[clash]
