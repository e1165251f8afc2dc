"""The search for the smallest sizes that fail. A bug may hide at most sizes, so bisecting alone would not do."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

from specrun.conditions.domain import Domain, Point, moved
from specrun.model.case import Case
from specrun.model.outcome import Finding, Kind, Outcome
from specrun.model.sizes import Range
from specrun.search.neighbours import listed_sizes

SMALL_STEPS = 8  # each is tried, since a bug may show at every third size
ALL_BELOW = 32  # with no more valid sizes below, each is tried


class SizeSearch:
    def __init__(self, domain: Domain, start: Point, blocks: Collection[int], fails: Callable[[Point], bool]) -> None:
        self._domain, self._blocks, self._fails = domain, blocks, fails
        self._best, self._tried = start, {start}

    def run(self) -> None:
        before = None
        while before != self._best:  # once one size is smaller, another may follow
            before = self._best
            for group in self._groups():
                self._from_below(group)
                self._by_steps(group)

    def _groups(self) -> Iterator[tuple[int, ...]]:
        """Each size alone, the largest first; then equal sizes together, as a failure may need them equal."""
        indices = sorted(range(len(self._best)), key=lambda index: -self._best[index])
        yield from ((index,) for index in indices)
        for size in sorted(set(self._best), reverse=True):
            if len(group := tuple(index for index in indices if self._best[index] == size)) > 1:
                yield group

    def _from_below(self, group: tuple[int, ...]) -> None:
        """Small sizes are quick, and most bugs show at the first edge of a block."""
        each, current = self._domain.ranges[group[0]], self._best[group[0]]
        sizes = {*range(each.low, current, each.step)[:SMALL_STEPS]}
        if current - each.low <= ALL_BELOW * each.step:
            sizes.update(range(each.low, current, each.step))
        for block in {*self._blocks, *(2**power for power in range(current.bit_length()))}:
            sizes.update((block, block + each.step))
        for size in sorted(size for size in sizes if each.low <= size < current):
            if self._moves_to(group, size):
                return

    def _by_steps(self, group: tuple[int, ...]) -> None:
        """Taking away a power of two, or a multiple of a block, keeps the remainder that a tail bug needs."""
        each = self._domain.ranges[group[0]]
        odd_blocks = [block for block in self._blocks if block.bit_count() > 1]
        self._descend(group, each.step)
        for stride in (*(each.step * count for count in range(3, SMALL_STEPS, 2)), *odd_blocks):
            if self._moves_to(group, self._best[group[0]] - stride):
                self._descend(group, stride)

    def _descend(self, group: tuple[int, ...], stride: int) -> None:
        room = (self._best[group[0]] - self._domain.ranges[group[0]].low) // stride
        for power in reversed(range(room.bit_length())):
            self._moves_to(group, self._best[group[0]] - stride * 2**power)

    def _moves_to(self, group: tuple[int, ...], size: int) -> bool:
        if size < self._domain.ranges[group[0]].low:
            return False
        wanted = self._best
        for index in group:
            wanted = moved(wanted, index, size)
        nearest = self._domain.nearest(wanted, group[0], upwards=False)
        for point in filter(None, (nearest, *self._domain.around(wanted, group[0]))):
            is_smaller = all(new <= old for new, old in zip(point, self._best, strict=True))
            if is_smaller and point not in self._tried:
                self._tried.add(point)
                if self._fails(point):
                    self._best = point
                    return True
        return False


def named_ranges(case: Case, lowest: dict[str, int]) -> list[Range]:
    """The case's own ranges, and for each named axis one that reaches from its lowest size to the listed one."""
    ranges = [replace(each, low=lowest[each.axis]) if each.axis in lowest else each for each in case.vary]
    ranges = [replace(each, low=each.low + -each.low % each.step) for each in ranges]
    unranged = lowest.keys() - {each.axis for each in case.vary}
    named = sorted((each for each in listed_sizes(case) if each.axis in unranged), key=lambda each: each.axis)
    return ranges + [replace(each, low=lowest[each.axis]) for each in named]


def is_same_failure(first: Outcome, other: Outcome) -> bool:
    return first.verdict is other.verdict and _essence(first.findings[0]) in map(_essence, other.findings)


def _essence(finding: Finding) -> tuple[object, ...]:
    """What stays as sizes and values change: the kind, the output, and of an error its type and its line."""
    if finding.kind in (Kind.EXCEPTION, Kind.SPEC):
        return finding.kind, finding.code, finding.at
    return finding.kind, finding.output, finding.at if finding.kind is Kind.ASSERT else None
