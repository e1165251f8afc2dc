"""Happens-before between programs: an access, then a release, an acquire that sees it, and the other access.

A release counts as seen if it began before the acquire ended. That can only add order, so it raises no false alarm.
What a program knows is a set of releases, held as the bits of an integer.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from specrun.backends.triton.trace.records import ANY_WARP, EPOCH_SHIFT, Array, Op, Sites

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
    def __init__(self, records: Array, sites: Sites, *, any_sem: bool = False, any_warp: bool = False) -> None:
        """`records` are those that can order. The options pretend, to find out what a race lacks."""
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
        releases, acquires = self._nearest(earlier, is_write=True), self._nearest(later, is_write=False)
        width = len(self._events) + 1
        distinct, which = np.unique((acquires + 1) * width + releases + 1, return_inverse=True)
        questions = [(each // width - 1, each % width - 1) for each in distinct.tolist()]
        seen = self._answer((acquire, release) for acquire, release in questions if min(acquire, release) >= 0)
        return np.array([question in seen for question in questions], dtype=bool)[which]

    def _nearest(self, records: Array, *, is_write: bool) -> Array:
        actors = records["program"].astype(np.int64) << 8 | (records["warp"] & 0xFF)
        moments, rank = np.unique(records["moment"], return_inverse=True)
        _, rows, which = np.unique(actors * len(moments) + rank, return_index=True, return_inverse=True)
        found = []
        for program, warp, moment in records[rows][["program", "warp", "moment"]].tolist():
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


def _events(records: Array, sites: Sites, any_sem: bool, any_warp: bool) -> Iterable[_Event]:
    polls = sites.of(records, "polls").astype(bool)
    if not polls.any():
        return
    # Every atomic acquires by default. But one whose result is ignored orders by luck, unless it follows a poll.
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
