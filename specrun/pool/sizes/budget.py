"""Keeps a range that is true but huge from taking hours, or all the memory. It counts work, since time is luck."""

import math

from specrun.conditions.domain import Point
from specrun.model.sizes import Workload
from specrun.model.target import Mode

ACCESSES = 20_000  # loads and stores in one interpreted run: some seconds
ELEMENTS = {Mode.GPU: 2**26, Mode.INTERPRETER: 2**23, Mode.COMPILE: 2**23}
UNCOUNTED_ELEMENTS = 2**20  # for an interpreter whose accesses are not known


class Budget:
    """What the listed case takes is always within it."""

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
