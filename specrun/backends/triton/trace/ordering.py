"""Happens-before between programs: whether atomics order two accesses that would otherwise race.

The idea. This is the causality order of the PTX memory model, with a program in place of a thread. One access happens
before another if there is a chain: the first access; a release by its program; an acquire by another program that sees
it; perhaps more releases and acquires; and the second access. A release is an atomic write that releases, or a fence
and then any atomic write. An acquire is an atomic read that acquires, or any atomic or volatile read and then a fence.

Few accesses are ever asked about, so no clock is kept for each. A question takes two steps:

1. Within each program (`_Chains`): the first release that is sure to follow the one access, and the last acquire that
   is sure to precede the other. "Sure" means in the same warp, or with a barrier between.
2. Between programs (`Ordering._has_seen`): has that acquire seen that release? Mostly the two are on one address, as
   with a lock, and then the later has seen the earlier. Otherwise the atomics between them are played, in the order of
   time. What a program knows is a set of releases, held as the bits of an integer. A write adds what its program knows
   to what its address offers, and a read takes that over.

The invariants:

- Where the records leave a doubt, order is added, which may hide a race but invents none. A write counts as seen by
  each read that ended after the write began. An address never stops offering what it once did. A program knows what
  any of its warps has acquired.
- Order by luck does not count. Every atomic acquires by default, so the sums of one schedule would order all their
  programs. So a read counts only from its program's first poll on: a read whose result the program uses.
- An atomic of the scope `cta` is no event, since the model lets it synchronise only within its block.
- A store by descriptor is not in program order. A release covers it only after the wait that completes it.
"""

from collections import defaultdict

import numpy as np

from specrun.backends.triton.trace.records import ANY_WARP, EPOCH_SHIFT, MOST_WARPS, Array, Op, SiteTable

MOST_PLAYED = 2**24  # events, over all the questions about one run
_FENCE, _NONE = -1, -1  # in place of an address, and of an event's number

# The reading or the writing half of an atomic, or one half of a fence. If it `synchronises`, it releases or acquires.
_EVENT = np.dtype(
    [
        ("program", "i8"),
        ("warp", "i8"),
        ("moment", "i8"),
        ("address", "i8"),
        ("is_write", "?"),
        ("synchronises", "?"),
    ]
)


class _Earliest:
    """Finds, among the events of a group from some moment on, the one of the lowest rank."""

    def __init__(self, groups: Array, moments: Array, ranks: Array) -> None:
        self._moments = np.unique(moments)
        keys = self._keys_of(groups, moments)
        order = np.argsort(keys)
        self._keys, groups, ranks = keys[order], groups[order], ranks[order]
        # Each group is raised above those before it, so that one running minimum serves them all.
        raised_by = np.cumsum(np.diff(groups, prepend=0) > 0) * (ranks.max(initial=0) + 1)
        lowest = np.minimum.accumulate((ranks + raised_by)[::-1])[::-1] - raised_by
        self._groups, self._lowest = np.append(groups, -1), np.append(lowest, 0)

    def rank(self, groups: Array, moments: Array, default: int) -> Array:
        rows = np.searchsorted(self._keys, self._keys_of(groups, moments))
        return np.where(self._groups[rows] == groups, self._lowest[rows], default)

    def _keys_of(self, groups: Array, moments: Array) -> Array:
        return groups * (len(self._moments) + 1) + np.searchsorted(self._moments, moments)


class _Chains:
    """Each program's releases in the order of time; or its acquires, with time running backwards."""

    def __init__(self, events: Array, *, is_write: bool) -> None:
        numbers = np.flatnonzero(events["synchronises"] & (events["is_write"] == is_write))
        self._direction = 1 if is_write else -1
        self._numbers = np.append(numbers[:: self._direction], _NONE)
        chain = events[self._numbers[:-1]]
        moments, ranks = self._direction * chain["moment"], np.arange(len(chain))
        self._in_program = _Earliest(chain["program"], moments, ranks)
        self._in_warp = _Earliest(_actors(chain["program"], chain["warp"]), moments, ranks)
        self._has_blind_events = bool((chain["warp"] == ANY_WARP).any())

    def nearest(self, records: Array, moments: Array) -> Array:
        """The first that is sure to come after each access; backwards, the last that is sure to come before it."""
        programs, warps, none = records["program"].astype(np.int64), records["warp"], len(self._numbers) - 1
        epochs = moments >> EPOCH_SHIFT
        if self._direction > 0:  # an atomic is covered by its own release, but not by its own acquire
            least, past_a_barrier = moments, epochs + 1 << EPOCH_SHIFT
        else:
            least, past_a_barrier = 1 - moments, 1 - (epochs << EPOCH_SHIFT)
        ranks = self._in_program.rank(programs, np.where(warps == ANY_WARP, least, past_a_barrier), none)
        for warp in (warps, ANY_WARP) if self._has_blind_events else (warps,):
            ranks = np.minimum(ranks, self._in_warp.rank(_actors(programs, warp), least, none))
        return self._numbers[ranks]


def _actors(programs: Array, warps: Array) -> Array:
    return programs * (MOST_WARPS + 1) + warps - ANY_WARP


class Ordering:
    def __init__(self, records: Array, sites: SiteTable, *, any_sem: bool = False, any_warp: bool = False) -> None:
        """`records` are those that can order. The options pretend, to find out what a race lacks."""
        self._sites, self._events = sites, _events(records, sites, any_sem, any_warp)
        self._releases, self._acquires = (_Chains(self._events, is_write=each) for each in (True, False))
        self._answers: dict[tuple[int, int], bool] = {}  # the parts of a long trace ask much the same
        self._played = 0

    @property
    def is_empty(self) -> bool:
        return not len(self._events)

    @property
    def has_given_up(self) -> bool:
        """Since then, it has taken for ordered whatever only playing could tell."""
        return self._played > MOST_PLAYED

    def orders(self, first: Array, second: Array) -> Array:
        """For each pair of records, whether one happens before the other."""
        if self.is_empty:
            return np.zeros(len(first), dtype=bool)
        ordered = self._has_seen(*self._questions(first, second))
        if (rest := np.flatnonzero(~ordered)).size:
            ordered[rest] = self._has_seen(*self._questions(second.take(rest), first.take(rest)))
        return ordered

    def plainly_precede(self, earlier: Array, later: Array) -> Array:
        """For each pair, whether a release and an acquire on one address order it, and in this direction."""
        if self.is_empty:
            return np.zeros(len(earlier), dtype=bool)
        acquires, releases = self._questions(earlier, later)
        return _are_in_time(acquires, releases) & self._share_an_address(acquires, releases)

    def _questions(self, earlier: Array, later: Array) -> tuple[Array, Array]:
        """For each pair, the acquire and the release that it must have seen."""
        ends = np.where(self._sites.of(earlier, "is_deferred"), earlier["high"].astype(np.int64), earlier["moment"])
        return self._acquires.nearest(later, later["moment"]), self._releases.nearest(earlier, ends)

    def _share_an_address(self, acquires: Array, releases: Array) -> Array:
        addresses = self._events["address"]
        return (addresses[releases] == addresses[acquires]) & (addresses[releases] != _FENCE)

    def _has_seen(self, acquires: Array, releases: Array) -> Array:
        seen, count = _are_in_time(acquires, releases), len(self._events)
        rows = np.flatnonzero(seen & ~self._share_an_address(acquires, releases))
        distinct, which = np.unique(acquires[rows] * count + releases[rows], return_inverse=True)
        questions = [divmod(each, count) for each in distinct.tolist()]
        if new := [question for question in questions if question not in self._answers]:
            self._play(new)
        seen[rows] = np.array([self._answers.get(question, True) for question in questions], dtype=bool)[which]
        return seen

    def _play(self, questions: list[tuple[int, int]]) -> None:
        """Notes for each (acquire, release) whether the one has seen the other."""
        asked, bits = defaultdict(list), dict[int, int]()
        for acquire, release in questions:
            asked[acquire].append(release)
            bits.setdefault(release, len(bits))
        first, end = min(bits), max(asked) + 1
        self._played += end - first
        if self.has_given_up:
            return
        events = self._events[first:end][["program", "address", "is_write", "synchronises"]].tolist()
        last_of_program = {event[0]: number for number, event in enumerate(events, first)}
        last_of_address = {event[1]: number for number, event in enumerate(events, first)}
        known: defaultdict[int, int] = defaultdict(int)  # by program
        fenced: defaultdict[int, int] = defaultdict(int)  # what it knew at its last fence
        read: defaultdict[int, int] = defaultdict(int)  # what it will know at its next
        offered: defaultdict[int, int] = defaultdict(int)  # by address
        for number, (program, address, is_write, synchronises) in enumerate(events, first):
            if number in bits:
                known[program] |= 1 << bits[number]
            if is_write and address == _FENCE:
                fenced[program] = known[program]
            elif is_write:
                offered[address] |= known[program] if synchronises else fenced[program]
            elif address == _FENCE:
                known[program] |= read[program]
            else:
                (known if synchronises else read)[program] |= offered[address]
            for release in asked.get(number, ()):
                self._answers[number, release] = bool(known[program] >> bits[release] & 1)
            if last_of_program[program] == number:  # or memory would grow with the square of the programs
                for clocks in (known, fenced, read):
                    clocks.pop(program, None)
            if last_of_address[address] == number:
                offered.pop(address, None)


def _are_in_time(acquires: Array, releases: Array) -> Array:
    return (releases != _NONE) & (releases < acquires)


def _events(records: Array, sites: SiteTable, any_sem: bool, any_warp: bool) -> Array:
    """In the order of time."""
    polls = sites.of(records, "polls").astype(bool)
    if not polls.any():
        return np.zeros(0, _EVENT)
    first_poll = np.full(records["program"].max() + 1, np.iinfo(np.int64).max)
    np.minimum.at(first_poll, records["program"][polls], records["moment"][polls])
    op = sites.of(records, "op")
    reads = (records["moment"] >= first_poll[records["program"]]) & (op != Op.ATOMIC_STORE)
    channels = np.intersect1d(records["address"][reads], records["address"][sites.of(records, "writes")])
    matters = ((op == Op.FENCE) | np.isin(records["address"], channels)) & (any_sem | ~sites.of(records, "is_local"))
    records, reads, is_fence = records[matters], reads[matters], op[matters] == Op.FENCE
    acquires, releases = (any_sem | sites.of(records, field) for field in ("acquires", "releases"))

    halves = np.zeros((2, len(records)), _EVENT)  # the reading ones, and the writing ones
    halves["program"], halves["moment"] = records["program"], records["moment"]
    halves["warp"] = ANY_WARP if any_warp else records["warp"]
    halves["address"] = np.where(is_fence, _FENCE, records["address"])
    halves["is_write"][1], halves["synchronises"] = True, [acquires, releases]
    exists = np.array([reads & (acquires | ~is_fence), np.where(is_fence, releases, sites.of(records, "writes"))])
    times = np.array([records["time"], np.where(is_fence, records["time"] + 0.5, records["began"] - 0.25)])
    return halves[exists][np.argsort(times[exists], kind="stable")]
