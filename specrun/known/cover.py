"""Covers some points of a grid with few boxes that hold none of the others. Sets of points are bit masks."""

import operator
from collections.abc import Iterable, Sequence
from functools import reduce

Box = dict[int, list[int]]  # for each axis that it limits, the values that it admits
MOST_VALUES = 64  # on one axis of a box; a longer condition helps no reader
MOST_TRIES = 6


def cover(points: Sequence[Sequence[int]], wanted: Iterable[int]) -> list[tuple[Box, list[int]]]:
    """Boxes, each with the points that it holds. A wanted point with the values of an unwanted one is left out."""
    grid = _Grid(points, _union(1 << index for index in wanted))
    boxes, left = [], grid.wanted
    while left:
        first = (left & -left).bit_length() - 1
        box = {axis: [value] for axis, value in enumerate(points[first])}
        if grid.is_clean(box):
            box = max(grid.grown(box, left), key=lambda each: ((grid.held(each) & left).bit_count(), -len(each)))
            boxes.append(box)
        left &= ~grid.held(box)
    masks = [grid.held(box) for box in boxes]
    for index in sorted(range(len(boxes)), key=lambda index: masks[index].bit_count()):
        if not masks[index] & ~_union(masks[:index] + masks[index + 1 :]):
            masks[index] = 0
    return [(box, _members(mask)) for box, mask in zip(boxes, masks, strict=True) if mask]


class _Grid:
    def __init__(self, points: Sequence[Sequence[int]], wanted: int) -> None:
        self.everything, self.wanted = (1 << len(points)) - 1, wanted
        self.with_value: list[dict[int, int]] = [{} for _ in points[0]]
        for index, point in enumerate(points):
            for masks, value in zip(self.with_value, point, strict=True):
                masks[value] = masks.get(value, 0) | 1 << index

    def held(self, box: Box) -> int:
        sides = (_union(self.with_value[axis][value] for value in values) for axis, values in box.items())
        return reduce(operator.and_, sides, self.everything)

    def is_clean(self, box: Box) -> bool:
        return not self.held(box) & ~self.wanted

    def grown(self, box: Box, left: int) -> list[Box]:
        """The order of the axes decides what a box can become, so several are tried."""
        axes = list(box)
        orders = [axes[start:] + axes[:start] for start in range(min(len(axes), MOST_TRIES))]
        return [self._grow(box, order, left) for order in orders or [[]]]

    def _grow(self, box: Box, order: list[int], left: int) -> Box:
        box = self._freed(box, order)
        for axis in [axis for axis in order if axis in box]:
            others = self.held(_without(box, axis))
            slices = ((value, mask & others) for value, mask in self.with_value[axis].items())
            more = [value for value, mask in slices if mask & left and not mask & ~self.wanted]
            box = box | {axis: sorted(list(dict.fromkeys(box[axis] + more))[:MOST_VALUES])}
        return self._freed(box, order)

    def _freed(self, box: Box, order: list[int]) -> Box:
        for axis in order:
            if axis in box and self.is_clean(_without(box, axis)):
                box = _without(box, axis)
        return box


def _without(box: Box, axis: int) -> Box:
    return {other: values for other, values in box.items() if other != axis}


def _union(masks: Iterable[int]) -> int:
    return reduce(operator.or_, masks, 0)


def _members(mask: int) -> list[int]:
    return [index for index, bit in enumerate(reversed(f"{mask:b}")) if bit == "1"]
