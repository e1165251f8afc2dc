"""The neighbours that `score` may advise. They are steps of the search that an entry can list beside its own cases."""

import math
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum

from specrun.conditions.domain import Domain
from specrun.model.case import Case
from specrun.model.sizes import Workload
from specrun.search.neighbours import ANY_CASE, MOST_GROWTH
from specrun.search.steps import argument_steps, is_tuning, neighbour_at, size_ranges, size_steps
from specrun.tools.score.model import PassingCase

MOST_SIZES, MOST_TENSORS = 4, 3
MOST_LENDERS = 3
LARGER_SIZES = 3  # of each


class Idea(Enum):
    """What leads to a neighbour."""

    RAGGED = "every size off its block's edge"
    ONE_AXIS = "one flag, mode or size"
    BORROWED = "the axes of another case"  # the entry's reference may not be written for them
    STRIDES = "one tensor's layout"
    FAR = "offsets past 2^31"


Ideas = Iterator[tuple[Idea, Mapping[str, object]]]  # each with the axes that it changes


def ideas_for(start: PassingCase, others: Sequence[PassingCase]) -> list[tuple[Idea, Mapping[str, object]]]:
    """The boldest first. `others` are all the cases that reach its kernels, from any entry."""
    assert start.covered.survey
    # An axis that has `vary` was tried at all the sizes that its author allows.
    varied = {each.axis for each in start.case.vary}
    ranges = [each for each in size_ranges(start.case, start.covered.survey) if each.axis not in varied]
    ranges = [each for each in ranges if not is_tuning(each.axis)]
    domain, elements = Domain(ranges, start.case.axes), start.covered.elements
    ideas = (*_invented(start, domain), *_borrowed(start, domain, others), *_layouts(start.case))
    largest = max(ANY_CASE, MOST_GROWTH * elements)
    return [(idea, axes) for idea, axes in ideas if elements * _growth(start.case, axes) <= largest]


def _growth(case: Case, axes: Mapping[str, object]) -> float:
    """At most, as if each size were a dimension of every tensor."""
    return math.prod(_volume(value) / _volume(case.axes.get(name)) for name, value in axes.items())


def _volume(value: object) -> int:
    items = value if isinstance(value, tuple) else (value,)
    return math.prod(item for item in items if type(item) is int and item > 0)


def _invented(start: PassingCase, domain: Domain) -> Ideas:
    case, survey = start.case, start.covered.survey
    assert survey
    arguments = [step for step in argument_steps(case, survey) if step.change.axes and type(step.new) is not float]
    flags = {step.name: step.new for step in arguments if isinstance(step.new, bool)}
    # A kernel that takes a row in one block may have no room for a larger one.
    larger = tuple(2 * size + 1 for size in domain.listed)
    smaller = tuple(size - 1 if size > 3 else 3 for size in domain.listed)
    for ragged in map(domain.sizes, (larger, smaller)):
        yield Idea.RAGGED, {**ragged, **flags}
        yield Idea.RAGGED, ragged
    yield from ((Idea.ONE_AXIS, step.change.axes) for step in arguments)
    given = (each for arguments in start.covered.arguments.values() for each in arguments.items())
    blocks = frozenset(each for name, values in given if is_tuning(name) for each in values if type(each) is int)
    steps = list(size_steps(case, survey, Workload(blocks)))
    for size in domain.ranges[-MOST_SIZES:]:
        own = [step for step in steps if step.target == size.name]
        # Sizes that take the kernel further than the ragged ones; a multiple suits one that takes only whole blocks.
        further = [step for step in own if step.new > 2 * step.old][:LARGER_SIZES]
        for step in dict.fromkeys(
            (*further, *(step for step in own if step.new in (step.old - 1, 3 * step.old) and step.new))
        ):
            yield Idea.ONE_AXIS, neighbour_at(case, [step]).axes


def _borrowed(start: PassingCase, domain: Domain, others: Sequence[PassingCase]) -> Ideas:
    """Authors try options on short rows, and long rows without options. These cases have both."""
    own, size_axes, seen = start.case.axes, {each.axis for each in domain.ranges}, set(start.shown)
    for _ in range(MOST_LENDERS):
        lender = max(others, key=lambda other: (len(other.shown - seen), -other.covered.elements))
        if not lender.shown - seen:
            return
        seen |= lender.shown
        theirs = {name: value for name, value in lender.case.axes.items() if _can_borrow(name, value, own)}
        for names in (theirs.keys() & size_axes, theirs.keys() - size_axes):
            yield Idea.BORROWED, {name: theirs[name] for name in theirs if name in names}


def _can_borrow(name: str, value: object, own: Mapping[str, object]) -> bool:
    is_plain = type(value) in (bool, int, float, str) or (type(value) is tuple and all(type(v) is int for v in value))
    return is_plain and type(own.get(name)) is type(value) and own[name] != value and not name.startswith("layout")


def _layouts(case: Case) -> Ideas:
    for layout in ("padded", "strided"):
        yield from ((Idea.STRIDES, {f"layout_{tensor.name}": layout}) for tensor in case.tensors[:MOST_TENSORS])
    yield Idea.FAR, {"layout": "far"}
