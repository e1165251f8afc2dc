"""The order in which a case's sizes are run. Each run may show that more are worth it, or that some are too large."""

import math
import random
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from specrun.conditions.domain import Domain, Point, moved
from specrun.model.case import Case
from specrun.model.checks import Level
from specrun.model.sizes import Workload
from specrun.model.target import Mode
from specrun.search import sizes

FURTHER_SIZES = {Level.STANDARD: 12, Level.THOROUGH: 40}  # of each range, beyond its ends and its blocks' edges
MIXES = {Level.STANDARD: 6, Level.THOROUGH: 24}
LATE_BLOCKS = 4  # of those that show only at other sizes
CHEAP = 1 / 16  # of the budget: `thorough` probes every size that takes no more
SMALL = 3
ACCESSES = 20_000  # loads and stores in one interpreted run: some seconds
ELEMENTS = {Mode.GPU: 2**26, Mode.INTERPRETER: 2**23, Mode.COMPILE: 2**23}
UNCOUNTED_ELEMENTS = 2**20  # for an interpreter whose accesses are not known


class SizeTrial(NamedTuple):
    point: Point
    probed: bool  # with every check of the level; else with the basic ones


class Schedule:
    def __init__(self, case: Case, domain: Domain, first: Workload, level: Level, mode: Mode, seed: int) -> None:
        self._domain, self._level = domain, level
        self._chance = random.Random(case.seed_under(seed))
        # An axis that does not vary may be a window, or a block of a backend that cannot tell.
        varied = {each.axis for each in case.vary}
        fixed = {value for name, value in case.axes.items() if type(value) is int and value > 1 and name not in varied}
        self._first = replace(first, constants=first.constants | fixed)
        self._budget = WorkBudget(mode, domain.listed, first)
        self._blocks, self._probed_paths = set(first.blocks), set(first.paths)
        self._seen: dict[Point, Workload] = {}
        self.tried = {domain.listed}
        self.too_large: list[Point] = []
        self._planned: list[SizeTrial] = []

    def note(self, point: Point, workload: Workload) -> None:
        """What a trial launched, before the next is asked for."""
        self._seen[point] = workload
        self._blocks |= workload.blocks
        self._budget.note(point, workload)

    def coming(self) -> list[SizeTrial]:
        """As far as they are known."""
        return [each for each in self._planned if each.point not in self.tried and self._budget.share(each.point) <= 1]

    def __iter__(self) -> Iterator[SizeTrial]:
        domain, first = self._domain, self._first
        spanning = sizes.several_programs(domain, first, remainder=1)
        alone = sizes.one_at_a_time(domain, first, self._chance, FURTHER_SIZES[self._level])
        mixed = sizes.together(domain, first, self._chance, MIXES[self._level])
        yield from self._smallest_first([*alone, *mixed, spanning], spanning)
        # A block that is a size itself, or the power of two above one, has had its turn.
        followers = {block for point in self.tried for size in point for block in (size, 1 << (size - 1).bit_length())}
        late = sorted(self._blocks - first.blocks - followers, reverse=True)[:LATE_BLOCKS]
        yield from self._smallest_first(sizes.edges_of(domain, late), spanning)

    def _smallest_first(self, points: Iterable[Point], spanning: Point) -> Iterator[SizeTrial]:
        planned = sorted(set(points) - self.tried, key=lambda point: (math.prod(point), point))
        self._planned = [SizeTrial(point, probed=point == spanning) for point in planned]
        for wanted in planned:
            for point in self._way_to(wanted):
                self.tried.add(point)
                is_cheap = self._budget.share(point) <= CHEAP
                probed = point == spanning or (self._level is Level.THOROUGH and is_cheap)
                yield SizeTrial(point, probed)
                paths = self._seen.get(point, Workload()).paths
                if not probed and not paths <= self._probed_paths:  # other code runs here, which no probe has met
                    yield SizeTrial(point, probed=True)
                self._probed_paths |= paths

    def _way_to(self, wanted: Point) -> Iterator[Point]:
        """The point if the budget allows; else its largest size with the others small; else as near as possible."""
        changed = [index for index, listed in enumerate(self._domain.listed) if wanted[index] != listed]
        largest = max(changed, key=lambda index: wanted[index])
        for point in dict.fromkeys((wanted, self._with_small_others(wanted, largest))):
            while point not in self.tried and self._budget.share(point) > 1:
                if not (step := self._step_towards(point)):
                    break
                yield step
            if point in self.tried:
                return
            if self._budget.share(point) <= 1:
                yield point
                return
        if not any(point[largest] == wanted[largest] for point in self.tried):
            self.too_large.append(moved(self._domain.listed, largest, wanted[largest]))

    def _with_small_others(self, point: Point, kept: int) -> Point:
        for index in range(len(point)):
            if index != kept and (small := self._domain.nearest(moved(point, index, SMALL), index, upwards=True)):
                point = min(point, small)
        return point

    def _step_towards(self, point: Point) -> Point | None:
        """The longest step that the budget allows, unless it has been taken. Its work betters the guess."""
        step: Point | None = point
        while step and self._budget.share(step) > 1:
            ratios = [size / max(known, 1) for size, known in zip(step, self._budget.nearest(step), strict=True)]
            index = ratios.index(max(ratios))
            step = self._domain.nearest(moved(step, index, _edge_below(step[index])), index, upwards=False)
        return None if step in self.tried else step


def _edge_below(size: int) -> int:
    """One past a power of two, so that steps towards different points coincide."""
    return (1 << (size - 2).bit_length() - 1) + 1 if size > 2 else size - 1


class WorkBudget:
    """Keeps a range that is true but huge from taking hours, or all the memory. The listed case is always within it."""

    def __init__(self, mode: Mode, listed: Point, workload: Workload) -> None:
        is_uncounted = mode is Mode.INTERPRETER and not workload.accesses
        self._accesses = max(ACCESSES, workload.accesses)
        self._elements = max(UNCOUNTED_ELEMENTS if is_uncounted else ELEMENTS[mode], workload.elements)
        self._shares: dict[Point, float] = {}
        self.note(listed, workload)

    def note(self, point: Point, workload: Workload) -> None:
        if workload.elements or not self._shares:  # an empty run says nothing of a larger one
            elements = max(workload.elements, 1)
            self._shares[point] = max(workload.accesses / self._accesses, elements / self._elements)

    def nearest(self, point: Point) -> Point:
        """Of the points whose work is known."""
        return min(self._shares, key=lambda known: growth(known, point) * growth(point, known))

    def share(self, point: Point) -> float:
        """How much of the budget a run would take. Over a long way it allows for work that grows as the square."""
        known = self.nearest(point)
        factor = growth(known, point)
        return self._shares[known] * factor * max(1.0, factor / 2)


def growth(start: Point, end: Point) -> float:
    return math.prod(max(1.0, after / max(before, 1)) for before, after in zip(start, end, strict=True))
