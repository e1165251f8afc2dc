"""Reading `vary`: for each axis, the range in which it is valid."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from specrun.conditions.comparisons import is_dtype_axis, is_layout_axis
from specrun.conditions.domain import Domain
from specrun.conditions.language import ConditionError, check, names_in
from specrun.model.case import OPTION_AXES
from specrun.model.location import Location
from specrun.model.signals import SpecError
from specrun.model.sizes import Condition, Range
from specrun.spec.matrix.axes import Axes, Cell, Row, split_names
from specrun.spec.matrix.labels import label_of
from specrun.spec.matrix.matrices import SHORTHANDS, Matrix
from specrun.spec.problems import Invalid, Problems
from specrun.spec.yaml.nodes import List, Map, Node, Scalar
from specrun.util.wording import shorten

FIRST_SIZE = 64  # of an axis that only `vary` gives, or the nearest that is valid
LARGEST = 2**63 - 1


class WrittenRange(NamedTuple):
    sizes: Range  # without its condition
    when: Scalar | None


@dataclass(frozen=True)
class Varied:
    """One key of `vary`."""

    at: Location
    ranges: tuple[WrittenRange, ...]
    by_dimension: bool  # else its one range is that of a size, or of every dimension of a shape


def read_vary(written: Map, problems: Problems) -> dict[str, Varied]:
    found = {}
    for name, node in written.items.items():
        with problems.catching():
            found[name] = _varied(name, written.key_at[name], node)
    return found


def _varied(name: str, at: Location, node: Node) -> Varied:
    if len(split_names(name, at, "an axis")) > 1:
        raise Invalid(at, f"'{shorten(name)}' names several axes; give each its own range, and tie them with 'when'")
    axis = SHORTHANDS.get(name, name)
    if axis in ("op", "backend", *OPTION_AXES) or is_dtype_axis(axis) or is_layout_axis(axis):
        raise Invalid(at, f"'{name}' is no size, so it cannot vary; list its values in the matrix")
    if name == "shapes":
        raise Invalid(at, "inside 'vary' this axis is called 'shape'")
    if isinstance(node, List) and node.items and not any(isinstance(item, Scalar) for item in node.items):
        return Varied(at, tuple(_range(name, item) for item in node.items), by_dimension=True)
    return Varied(at, (_range(name, node),), by_dimension=False)


def _range(name: str, node: Node) -> WrittenRange:
    fields = node if isinstance(node, Map) else Map(node.at, {"range": node})
    low, high = _bounds(name, fields.items["range"])
    step = 1
    if written := fields.scalar("step"):
        step = _size(name, written)
        if low % step:
            multiples = f"for its multiples start at {low + -low % step}"
            offset = f"for {low}, {low + step} and so on write 'when: {name} % {step} == {low % step}'"
            raise Invalid(written.at, f"the range starts at {low}, no multiple of its step; {multiples}, {offset}")
    if high - low < step:
        raise Invalid(node.at, f"the range of '{name}' holds only the size {low}, so nothing varies")
    return WrittenRange(Range(name, low, high - high % step, step), fields.scalar("when"))


def _bounds(name: str, node: Node) -> tuple[int, int]:
    if not isinstance(node, List) or len(node.items) != 2:
        is_longer = isinstance(node, List) and len(node.items) > 2
        hint = "; a step is written {range: [16, 4096], step: 16}, and single sizes go in the matrix"
        raise Invalid(node.at, f"the range of '{name}' must be [lowest, highest]{hint if is_longer else ''}")
    low, high = (_size(name, item) for item in node.items)
    if low > high:
        raise Invalid(node.at, f"the range of '{name}' runs backwards; write [{high}, {low}]")
    return low, high


def _size(name: str, node: Node) -> int:
    if not isinstance(node, Scalar):
        raise Invalid(node.at, f"the range of '{name}' mixes sizes and ranges; a shape takes [[1, 8], [1, 5000]]")
    if type(node.value) is not int or not 0 <= node.value <= LARGEST:
        hint = "; leave out the quotes" if node.style and node.text.isdecimal() else ""
        message = f"a size in the range of '{name}' must be a whole number from 0 to 2^63 - 1"
        raise Invalid(node.at, f"{message}, not '{shorten(node.text)}'{hint}")
    return node.value


def with_unlisted(matrices: Sequence[Matrix], unlisted: Mapping[str, Varied]) -> list[Matrix]:
    """An axis that only `vary` gives has one value, and stays out of the id as a template's single values do."""
    keys = []
    for name, varied in unlisted.items():
        sizes = tuple(_first_size(name, each) for each in varied.ranges)
        value = sizes if varied.by_dimension or name == "shape" else sizes[0]
        keys.append(Axes((name,), (Row((Cell(value, label_of(value)),), varied.at),), varied.at))
    return [Matrix((*matrix.keys, *keys), matrix.hidden.union(unlisted)) for matrix in matrices]


def _first_size(name: str, written: WrittenRange) -> int:
    sizes, when = written
    start = min(max(FIRST_SIZE + -FIRST_SIZE % sizes.step, sizes.low), sizes.high)
    if when is None:
        return start
    text = str(when.value).strip()
    try:
        if name != "shape" and names_in(text) <= {name}:
            check(text, [name])
            domain = Domain([replace(sizes, conditions=(Condition(text, when.at),))], {name: -1})
            if found := domain.around((start,), 0):
                return found[-1][0]
    except ConditionError as error:
        raise Invalid(when.locate(), str(error)) from None
    except SpecError as error:
        raise Invalid(when.locate(), str(error).removeprefix("vary: ")) from None
    raise Invalid(when.locate(), f"'{name}' needs a first value that meets this condition; list one in the matrix")
