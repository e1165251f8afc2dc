"""The sizes that a case's ranges and their conditions admit."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from specrun.conditions.language import ConditionError, holds, names_in
from specrun.model.signals import SpecError
from specrun.model.sizes import Condition, Range, Sizes

Point = tuple[int, ...]  # a size for each range
LONGEST_SEARCH = 512  # steps from a wanted size to one that the conditions admit


def moved(point: Point, index: int, size: int) -> Point:
    return (*point[:index], size, *point[index + 1 :])


class Domain:
    """A size that the case lists is valid even outside its range. A faulty condition raises `SpecError`."""

    def __init__(self, ranges: Sequence[Range], names: Mapping[str, Any]) -> None:
        """`names` are the case's axes, and what conditions know of the target."""
        self.ranges, self._names = ranges, names
        self.listed: Point = tuple(
            names[each.axis] if each.dimension is None else names[each.axis][each.dimension] for each in ranges
        )
        self._allowed: dict[Point, bool] = {}

    def sizes(self, point: Point) -> Sizes:
        """The axes in which the point differs from the case."""
        changed: dict[str, Any] = {}
        for each, size, listed in zip(self.ranges, point, self.listed, strict=True):
            if size == listed:
                continue
            if each.dimension is None:
                changed[each.axis] = size
            else:
                changed[each.axis] = moved(changed.get(each.axis, self._names[each.axis]), each.dimension, size)
        return changed

    def allows(self, point: Point) -> bool:
        if point not in self._allowed:
            self._allowed[point] = self.is_in_range(point) and self._meets_conditions(point)
        return self._allowed[point]

    def is_in_range(self, point: Point) -> bool:
        return all(
            size == listed or (each.low <= size <= each.high and size % each.step == 0)
            for each, size, listed in zip(self.ranges, point, self.listed, strict=True)
        )

    def _meets_conditions(self, point: Point) -> bool:
        sizes = self.sizes(point)
        return all(
            self._holds(condition, sizes)
            for each, size, listed in zip(self.ranges, point, self.listed, strict=True)
            for condition in each.conditions
            if size != listed or not names_in(condition.text).isdisjoint(sizes)
        )

    def _holds(self, condition: Condition, sizes: Sizes) -> bool:
        try:
            return holds(condition.text, {**self._names, **sizes})
        except ConditionError as error:
            raise SpecError(f"vary: {error} (with {describe_sizes(sizes)})", condition.at) from None

    def nearest(self, point: Point, index: int, *, upwards: bool) -> Point | None:
        """The first valid point from this one on, in one direction of one range."""
        each = self.ranges[index]
        if upwards:
            start = max(point[index], each.low)
            sizes = range(start + -start % each.step, each.high + 1, each.step)
        else:
            start = min(point[index], each.high)
            sizes = range(start - start % each.step, each.low - 1, -each.step)
        points = (moved(point, index, size) for size in sizes[:LONGEST_SEARCH])
        return next(filter(self.allows, points), None)

    def around(self, point: Point, index: int) -> list[Point]:
        """The point if it is valid; else one where another size gives way to this one; else its valid neighbours."""
        if self.allows(point):
            return [point]
        if repaired := next(self._repairs(point, index), None):
            return [repaired]
        return [found for upwards in (False, True) if (found := self.nearest(point, index, upwards=upwards))]

    def _repairs(self, point: Point, kept: int) -> Iterator[Point]:
        if not self.is_in_range(point):
            return
        for index in range(len(point)):
            if index != kept and self._are_tied(index, kept):
                for start in (point, moved(point, index, point[kept])):
                    yield from filter(None, (self.nearest(start, index, upwards=up) for up in (True, False)))

    def _are_tied(self, first: int, second: int) -> bool:
        axes = {self.ranges[first].axis, self.ranges[second].axis}
        return any(axes <= names_in(condition.text) for each in self.ranges for condition in each.conditions)


def describe_sizes(sizes: Mapping[str, object]) -> str:
    shown = {name: list(size) if isinstance(size, tuple) else size for name, size in sizes.items()}
    return " ".join(f"{name}={str(size).replace(' ', '')}" for name, size in shown.items())
