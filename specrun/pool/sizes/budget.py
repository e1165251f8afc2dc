"""Keeps a range that is true but huge from taking hours, or all the memory. It counts work, since time is luck."""

import math

from specrun.conditions.domain import Point
from specrun.model.sizes import Workload
from specrun.model.target import Mode

ACCESSES = 20_000  # loads and stores in one interpreted run: some seconds
ELEMENTS = {Mode.GPU: 2**26, Mode.INTERPRETER: 2**23, Mode.COMPILE: 2**23}


class Budget:
    """What the listed case takes is always within it."""

    def __init__(self, mode: Mode, listed: Point, workload: Workload) -> None:
        self._accesses, self._elements = max(ACCESSES, workload.accesses), max(ELEMENTS[mode], workload.elements)
        self._shares: dict[Point, float] = {}
        self.note(listed, workload)

    def note(self, point: Point, workload: Workload) -> None:
        if workload.elements or not self._shares:  # an empty run says nothing of a larger one
            elements = max(workload.elements, 1)
            self._shares[point] = max(workload.accesses / self._accesses, elements / self._elements)

    def share(self, point: Point) -> float:
        """How much of the budget a run would take, if work grows with each size in proportion."""
        return min(share * growth(known, point) for known, share in self._shares.items())


def growth(start: Point, end: Point) -> float:
    return math.prod(max(1.0, after / max(before, 1)) for before, after in zip(start, end, strict=True))
