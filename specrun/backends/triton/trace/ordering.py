"""Happens-before between programs: whether atomics order two accesses that would otherwise race.

The idea. This is the causality order of the PTX memory model, with a program in place of a thread. One access happens
before another if there is a chain: the first access; a release by its program; an acquire by another program that sees
it; perhaps more releases and acquires; and the second access. A release is an atomic write that releases, or a fence
and then any atomic write. An acquire is an atomic read that acquires, or any atomic or volatile read and then a fence.

Few accesses are ever asked about, so no clock is kept for each. A question takes two steps:

1. Within each program (`_Chain`): the first release that is sure to follow the one access, and the last acquire that is
   sure to precede the other. "Sure" means in the same warp, or with a barrier between.
2. Between programs (`Ordering._answer`): has that acquire seen that release? The atomics are played once, in the order
   of time. What a program knows is a set of releases, held as the bits of an integer. A write adds what its program
   knows to what its address offers, and a read takes that over.

The invariants:

- Where the records leave a doubt, order is added, which may hide a race but invents none. A write counts as seen by
  each read that ended after the write began. An address never stops offering what it once did. A program knows what
  any of its warps has acquired.
- Order by luck does not count. Every atomic acquires by default, so the sums of one schedule would order all their
  programs. So a read counts only from its program's first poll on: a read whose result the program uses.
- An atomic of the scope `cta` is no event, since the model lets it synchronise only within its block.
- A store by descriptor is not in program order. A release covers it only after the wait that completes it.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from specrun.backends.triton.trace.records import ANY_WARP, EPOCH_SHIFT, Array, Op, SiteTable

MOST_EVENTS = 2**17


class TooManyAtomicsError(Exception):
    pass


class _Event(NamedTuple):
    """The reading or the writing half of an atomic, or one half of a fence."""

    time: float
    program: int
    warp: int
    moment: int
    address: int | None  # None for a fence
    is_write: bool
    synchronises: bool  # it releases, or acquires


class _Chain:
    """One program's releases in the order of time; or its acquires, with time running backwards."""

    def __init__(self, events: list[tuple[int, _Event]], direction: int) -> None:
        self._events, self._direction = events[::direction], direction
        self._furthest = list(accumulate((direction * event.moment for _, event in self._events), max))

    def nearest(self, warp: int, moment: int) -> int:
        """The first that is sure to come after an access; backwards, the last that is sure to come before it."""
        # An atomic is covered by its own release, but not by its own acquire.
        least = moment if self._direction > 0 else 1 - moment
        for position in range(bisect_left(self._furthest, least), len(self._events)):
            number, event = self._events[position]
            has_waited = event.moment >> EPOCH_SHIFT != moment >> EPOCH_SHIFT
            is_same_warp = warp == event.warp or ANY_WARP in (warp, event.warp)
            if self._direction * event.moment >= least and (has_waited or is_same_warp):
                return number
        return -1


class Ordering:
    def __init__(self, records: Array, sites: SiteTable, *, any_sem: bool = False, any_warp: bool = False) -> None:
        """`records` are those that can order. The options pretend, to find out what a race lacks."""
        self._sites = sites
        self._events = sorted(_events(records, sites, any_sem, any_warp), key=lambda event: event.time)
        grouped: defaultdict[tuple[bool, int], list[tuple[int, _Event]]] = defaultdict(list)
        for number, event in enumerate(self._events):
            if event.synchronises:
                grouped[event.is_write, event.program].append((number, event))
        self._chains = {key: _Chain(events, 1 if key[0] else -1) for key, events in grouped.items()}

    @property
    def is_empty(self) -> bool:
        return not self._events

    def orders(self, first: Array, second: Array) -> Array:
        """For each pair of records, whether one happens before the other."""
        if self.is_empty:
            return np.zeros(len(first), dtype=bool)
        ordered = self._happens_before(first, second)
        if not ordered.all():
            ordered[~ordered] = self._happens_before(second[~ordered], first[~ordered])
        return ordered

    def _happens_before(self, earlier: Array, later: Array) -> Array:
        ends = np.where(self._sites.of(earlier, "is_deferred"), earlier["high"].astype(np.int64), earlier["moment"])
        releases = self._nearest(earlier, ends, is_write=True)
        acquires = self._nearest(later, later["moment"], is_write=False)
        width = len(self._events) + 1
        distinct, which = np.unique((acquires + 1) * width + releases + 1, return_inverse=True)
        questions = [(each // width - 1, each % width - 1) for each in distinct.tolist()]
        seen = self._answer((acquire, release) for acquire, release in questions if min(acquire, release) >= 0)
        return np.array([question in seen for question in questions], dtype=bool)[which]

    def _nearest(self, records: Array, moments: Array, *, is_write: bool) -> Array:
        actors = records["program"].astype(np.int64) << 8 | (records["warp"] & 0xFF)
        distinct, rank = np.unique(moments, return_inverse=True)
        _, rows, which = np.unique(actors * len(distinct) + rank, return_index=True, return_inverse=True)
        found = []
        for (program, warp), moment in zip(
            records[rows][["program", "warp"]].tolist(), moments[rows].tolist(), strict=True
        ):
            chain = self._chains.get((is_write, program))
            found.append(chain.nearest(warp, moment) if chain else -1)
        return np.array(found, dtype=np.int64)[which]

    def _answer(self, questions: Iterable[tuple[int, int]]) -> set[tuple[int, int]]:
        """Plays the events, and gives each (acquire, release) where the one has seen the other."""
        asked, seen = defaultdict(list), set[tuple[int, int]]()
        for acquire, release in questions:
            asked[acquire].append(release)
        last_of_program = {event.program: number for number, event in enumerate(self._events)}
        last_of_address = {event.address: number for number, event in enumerate(self._events)}
        known: defaultdict[int, int] = defaultdict(int)  # by program
        fenced: defaultdict[int, int] = defaultdict(int)  # what it knew at its last fence
        read: defaultdict[int, int] = defaultdict(int)  # what it will know at its next
        offered: defaultdict[int | None, int] = defaultdict(int)  # by address
        for number, (_, program, _, _, address, is_write, synchronises) in enumerate(self._events):
            if is_write and synchronises:
                known[program] |= 1 << number
            if is_write and address is None:
                fenced[program] = known[program]
            elif is_write:
                offered[address] |= known[program] if synchronises else fenced[program]
            elif address is None:
                known[program] |= read[program]
            else:
                (known if synchronises else read)[program] |= offered[address]
            for release in asked.get(number, ()):
                if known[program] >> release & 1:
                    seen.add((number, release))
            if last_of_program[program] == number:  # or memory would grow with the square of the programs
                for clocks in (known, fenced, read):
                    clocks.pop(program, None)
            if last_of_address[address] == number:
                offered.pop(address, None)
        return seen


def may_be_ordered(records: Array, sites: SiteTable, first: Array, second: Array) -> Array:
    """For each pair, whether the program of either goes on to release. It takes any number of `records`."""
    releases = records[sites.of(records, "releases") & ~sites.of(records, "is_local")]
    programs = np.concatenate([each["program"] for each in (releases, first, second)])
    last = np.full(programs.max() + 1, np.iinfo(np.int64).min)
    np.maximum.at(last, releases["program"], releases["moment"])
    return (last[first["program"]] >= first["moment"]) | (last[second["program"]] >= second["moment"])


def _events(records: Array, sites: SiteTable, any_sem: bool, any_warp: bool) -> Iterable[_Event]:
    polls = sites.of(records, "polls").astype(bool)
    if not polls.any():
        return
    first_poll = np.full(records["program"].max() + 1, np.iinfo(np.int64).max)
    np.minimum.at(first_poll, records["program"][polls], records["moment"][polls])
    op = sites.of(records, "op")
    reads = (records["moment"] >= first_poll[records["program"]]) & (op != Op.ATOMIC_STORE)
    channels = np.intersect1d(records["address"][reads], records["address"][sites.of(records, "writes")])
    matters = (op == Op.FENCE) | np.isin(records["address"], channels)
    if np.count_nonzero(matters) > MOST_EVENTS:
        raise TooManyAtomicsError
    fields = records[matters][["site", "began", "time", "program", "warp", "moment", "address"]].tolist()
    for (number, began, time, program, warp, moment, address), does_read in zip(fields, reads[matters], strict=True):
        site = sites.all[number]
        if site.is_local and not any_sem:
            continue
        place = (program, ANY_WARP if any_warp else warp, moment, None if site.op is Op.FENCE else address)
        acquires, releases = site.acquires or any_sem, site.releases or any_sem
        if does_read and (acquires or site.op is not Op.FENCE):
            yield _Event(time, *place, False, acquires)
        if site.op is Op.FENCE and releases:
            yield _Event(time + 0.5, *place, True, True)
        elif site.op in (Op.ATOMIC_STORE, Op.ATOMIC_UPDATE):
            yield _Event(began - 0.25, *place, True, releases)
