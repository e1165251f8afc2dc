"""Cases that an entry does not have, and that may kill what survives it."""

import ast
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from specrun.model.case import OPTION_AXES
from specrun.tools.score.faults import Fault, number
from specrun.tools.score.model import Sample

_BLOCK = re.compile(r"(?i)block|tile")
MOST_SIZES, MOST_TENSORS = 4, 3
MOST_LENDERS = 3
LARGEST_THRESHOLD = 2**14
# A new case may have so many elements, or so many times those of the case that it starts from.
ANY_CASE, MOST_GROWTH = 2**22, 16

Size = tuple[str, int | None]  # an axis, and a dimension if it holds a shape


class Idea(NamedTuple):
    axes: dict[str, object]  # that differ from those of the case that it starts from
    # Survivors of these faults are tried in it. Others are only if it shows more of their kernel.
    aimed_at: tuple[Fault, ...] = ()
    is_layout: bool = False
    is_borrowed: bool = False  # the entry's reference may not be written for it


def ideas_from(sample: Sample, others: Sequence[Sample]) -> list[Idea]:
    """`others` are all the cases that reach its kernels, from any entry."""
    modes = _modes(sample)
    sizes = _sizes(sample, modes)
    ideas = (*_invented(sample, sizes, modes), *_borrowed(sample, sizes, others), *_layouts(sample))
    largest = max(ANY_CASE, MOST_GROWTH * sample.covered.elements)
    return [idea for idea in ideas if sample.covered.elements * _growth(sample, idea) <= largest]


def _growth(sample: Sample, idea: Idea) -> float:
    """At most, as if each size were a dimension of every tensor."""
    return math.prod(_volume(value) / _volume(sample.case.axes.get(name)) for name, value in idea.axes.items())


def _volume(value: object) -> int:
    items = value if isinstance(value, tuple) else (value,)
    return math.prod(item for item in items if type(item) is int and item > 0)


def _invented(sample: Sample, sizes: dict[Size, int], modes: dict[str, list[object]]) -> Iterator[Idea]:
    """The boldest first, since one case that kills all is the best advice."""
    axes = sample.case.axes
    flags: dict[str, object] = {name: not value for name, value in axes.items() if isinstance(value, bool)}
    # A kernel that takes a row in one block may have no room for a larger one.
    larger = {size: 2 * value + 1 for size, value in sizes.items()}
    smaller = {size: value - 1 if value > 3 else 3 for size, value in sizes.items()}
    for ragged in (larger, smaller):
        yield Idea(_resized(sample, ragged) | flags, tuple(Fault))
        yield Idea(_resized(sample, ragged), tuple(Fault))
    yield from (Idea({name: value}) for name, value in flags.items())
    yield from (Idea({name: value}) for name, values in modes.items() for value in values if value != axes[name])
    block = _largest_block(sample)
    for size, value in list(sizes.items())[-MOST_SIZES:]:
        # The last suits a kernel that takes only multiples of its block.
        for other in (2 * max(value, block) + 1, smaller[size], 3 * value, *_beyond_thresholds(sample, value)):
            yield Idea(_resized(sample, {size: other}))


def _borrowed(sample: Sample, sizes: dict[Size, int], others: Sequence[Sample]) -> Iterator[Idea]:
    """Authors try options on short rows, and long rows without options. These cases have both."""
    own, size_axes, seen = sample.case.axes, {name for name, _ in sizes}, set(sample.shown)
    for _ in range(MOST_LENDERS):
        lender = max(others, key=lambda other: (len(other.shown - seen), -other.covered.elements))
        if not lender.shown - seen:
            return
        seen |= lender.shown
        theirs = {name: value for name, value in lender.case.axes.items() if _can_borrow(name, value, own)}
        for names in (theirs.keys() & size_axes, theirs.keys() - size_axes):
            yield Idea({name: theirs[name] for name in theirs if name in names}, tuple(Fault), is_borrowed=True)


def _can_borrow(name: str, value: object, own: Mapping[str, object]) -> bool:
    is_plain = type(value) in (bool, int, float, str) or (type(value) is tuple and all(type(v) is int for v in value))
    return is_plain and type(own.get(name)) is type(value) and own[name] != value and not name.startswith("layout")


def _layouts(sample: Sample) -> Iterator[Idea]:
    for layout in ("padded", "strided"):
        for tensor in sample.case.tensors[:MOST_TENSORS]:
            yield Idea({f"layout_{tensor.name}": layout}, (Fault.STRIDE,), is_layout=True)
    yield Idea({"layout": "far"}, (Fault.CAST,), is_layout=True)


def _nodes(sample: Sample) -> Iterator[ast.AST]:
    return (node for function in sorted(sample.covered.seen) for node in ast.walk(ast.parse(function.text)))


def _beyond_thresholds(sample: Sample, size: int) -> list[int]:
    """For a branch such as `if n > 100`."""
    tests = (node.test for node in _nodes(sample) if isinstance(node, ast.If) and isinstance(node.test, ast.Compare))
    literals = {number(test.comparators[0]) or 0 for test in tests}
    return sorted(int(each) + 1 for each in literals if size <= each <= LARGEST_THRESHOLD)


def _modes(sample: Sample) -> dict[str, list[object]]:
    """Axes that a kernel compares with literals, as in `if MODE == 2`, with those."""
    modes: dict[str, list[object]] = {}
    for node in _nodes(sample):
        match node:
            case ast.Compare(ast.Name(id=name), [ast.Eq() | ast.NotEq()], [ast.Constant(value=str() | int() as value)]):
                if name in sample.case.axes and value not in modes.setdefault(name, []):
                    modes[name].append(value)
    return dict(sorted(modes.items()))


def _sizes(sample: Sample, modes: dict[str, list[object]]) -> dict[Size, int]:
    """An axis that has `vary` was tried at all the sizes that its author allows."""
    settled = {*OPTION_AXES, *modes, *(each.axis for each in sample.case.vary)}
    sizes: dict[Size, int] = {}
    for name, value in sample.case.axes.items():
        if name in settled or _BLOCK.search(name):
            continue
        if type(value) is int and value > 0:
            sizes[name, None] = value
        elif isinstance(value, tuple) and all(type(each) is int for each in value):
            sizes |= {(name, dimension): each for dimension, each in enumerate(value)}
    return sizes


def _resized(sample: Sample, sizes: dict[Size, int]) -> dict[str, object]:
    axes: dict[str, object] = {}
    for (name, dimension), size in sizes.items():
        listed = axes.get(name, sample.case.axes[name])
        if dimension is not None and isinstance(listed, tuple):
            axes[name] = (*listed[:dimension], size, *listed[dimension + 1 :])
        else:
            axes[name] = size
    return axes


def _largest_block(sample: Sample) -> int:
    """A block has a name in capitals or one that says so, and is a power of two."""
    named = (item for given in sample.covered.arguments.values() for item in given.items())
    values = (value for name, values in named if name.isupper() or _BLOCK.search(name) for value in values)
    return max((value for value in values if type(value) is int and value.bit_count() == 1), default=0)
