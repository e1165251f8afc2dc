"""Where each timed case of an entry lies in a plot: at which size, and on which line."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from specrun.report.records import CaseRecord

_TUNING = re.compile(r"num_(warps|stages|ctas)$|(?i:block|group|tile|split)")


class Layout(NamedTuple):
    size_axes: list[str]  # their product is the size
    line_axes: list[str]  # each combination of their values has a line

    def size(self, case: CaseRecord) -> int:
        return math.prod(_size(case.axes.get(name)) for name in self.size_axes)


def layout_of(cases: Sequence[CaseRecord]) -> Layout:
    def count(*names: str) -> int:
        return len({repr([case.axes.get(name) for name in names]) for case in cases})

    varying = [name for name in dict.fromkeys(name for case in cases for name in case.axes) if count(name) > 1]
    numbers = [name for name in varying if all(_size(case.axes.get(name)) for case in cases)]
    sizes = [name for name in numbers if not _TUNING.match(name)] or numbers
    if sizes:
        # An axis whose every value meets every value of the longest is better shown as lines of its own.
        longest = max(sizes, key=count)
        sizes = [name for name in sizes if name == longest or count(name, longest) < count(name) * count(longest)]
    return Layout(sizes, [name for name in varying if name not in sizes])


def _size(value: Any) -> int:
    """0 for what is no size. An empty tensor counts as one element, since the scale is logarithmic."""
    if isinstance(value, list):
        return math.prod(map(_size, value))
    return max(value, 1) if type(value) is int and 0 <= value < 2**63 else 0
