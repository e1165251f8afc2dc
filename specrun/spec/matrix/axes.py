"""From what a matrix says of one axis, or of several that vary together, to their values."""

import keyword
import math
import re
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from specrun.conditions.comparisons import is_dtype_axis, is_layout_axis
from specrun.model.case import LAYOUTS
from specrun.model.dtypes import DTYPES, GROUPS, DType
from specrun.model.location import Location
from specrun.model.record import Record
from specrun.spec import limits
from specrun.spec.matrix.labels import OPERATOR_WORDS, label_of, text_label
from specrun.spec.problems import Invalid, Problems
from specrun.spec.yaml.errors import quote_it
from specrun.spec.yaml.nodes import List, Map, Node, Scalar, as_list
from specrun.util.wording import did_you_mean, shorten

PLACEHOLDER = "TODO"  # what `specrun new` leaves to its user
_SIZES_AS_TEXT = re.compile(r"\(?\s*[0-9]{1,18}(\s*[,x]\s*[0-9]{1,18})*\s*,?\s*\)?|\(\)")
_NOT_A_LIST = "'{}' is one value; write a list in [brackets], or quote it"


class Cell(NamedTuple):
    value: object
    label: str


class Row(NamedTuple):
    cells: tuple[Cell, ...]  # one for each name
    at: Location
    label: str | None = None  # the writer's, for the row as a whole


@dataclass(frozen=True)
class Axes:
    """One key of a matrix."""

    names: tuple[str, ...]
    rows: tuple[Row, ...]
    at: Location

    def without(self, names: set[str]) -> "Axes | None":
        kept = [index for index, name in enumerate(self.names) if name not in names]
        if len(kept) == len(self.names):
            return self
        rows = (Row(tuple(row.cells[index] for index in kept), row.at) for row in self.rows)
        distinct = {tuple(cell.label for cell in row.cells): row for row in rows}
        return Axes(tuple(self.names[index] for index in kept), tuple(distinct.values()), self.at) if kept else None


def split_names(key: str, at: Location, what: str) -> tuple[str, ...]:
    names = tuple(name.strip() for name in key.split(","))
    for name in names:
        if not name.isidentifier() or keyword.iskeyword(name):
            raise Invalid(at, f"'{shorten(name)}' cannot name {what}: it must be usable as a Python variable")
    if len(set(names)) < len(names):
        raise Invalid(at, f"'{shorten(key)}' holds a name twice")
    return names


def read_axes(names: tuple[str, ...], at: Location, node: Node, problems: Problems) -> Axes:
    rows: list[Row] = []
    written = _written_rows(names, at, node)
    for label, item in written:
        with problems.catching():
            rows += _rows(names, item, label, limits.CASES - len(rows))
    return Axes(names, tuple(rows), at)


def _written_rows(names: tuple[str, ...], at: Location, node: Node) -> list[tuple[str | None, Node]]:
    if (isinstance(node, Scalar) and node.is_blank) or (not isinstance(node, Scalar) and not node.items):
        raise Invalid(at, f"the axis '{', '.join(names)}' has no values, so the entry has no cases")
    if isinstance(node, Map):
        return list(node.items.items())
    if isinstance(node, Scalar) and not node.style and re.fullmatch(r"[\w.+-]+(\s*[,;]\s*[\w.+-]+)+", node.text):
        raise Invalid(node.at, _NOT_A_LIST.format(shorten(node.text)))
    items = as_list(node)
    if len(names) > 1 and all(isinstance(item, Scalar) for item in items):
        return [(None, node)]
    plain = {item.text: item for item in items if isinstance(item, Scalar) and not item.style}
    texts = {item.text for item in items if isinstance(item, Scalar)} - {"~"}
    if "~" in plain and ("op" in names or texts.intersection(OPERATOR_WORDS)):  # YAML reads it as null
        raise Invalid(plain["~"].at, quote_it("~"))
    return [(None, item) for item in items]


def _rows(names: tuple[str, ...], item: Node, label: str | None, room: int) -> list[Row]:
    """One row, or several where a group of dtypes stands in it."""
    if len(names) == 1:
        cells = _cells(names[0], item, label)
        return [
            Row((cell,), item.at, text_label(label) if label is not None and len(cells) == 1 else None)
            for cell in cells
        ]
    if not isinstance(item, List) or len(item.items) != len(names):
        raise Invalid(item.at, f"'{', '.join(names)}' takes lists of {len(names)} values, one for each name")
    columns = [_cells(name, part, None) for name, part in zip(names, item.items, strict=True)]
    if (count := math.prod(map(len, columns))) > room:
        raise Invalid(item.at, f"this gives more than the limit of {limits.CASES:,} cases in a file")
    return [
        Row(row, item.at, text_label(label) if label is not None and count == 1 else None) for row in product(*columns)
    ]


def _cells(name: str, node: Node, label: str | None) -> list[Cell]:
    if isinstance(node, Scalar) and node.is_blank:
        raise Invalid(node.at, f"the label '{shorten(label or '')}' has no value")
    if isinstance(node, Scalar) and node.text == PLACEHOLDER and not node.style:
        raise Invalid(node.at, f"fill in this {PLACEHOLDER}")
    if group := _group(node):
        values: list[object] = list(group)
    elif is_dtype_axis(name):
        values = [_dtype(node)]
    else:
        values = [_shape(node) if name == "shape" and not isinstance(node, Map) else _value(node, label)]
    if is_layout_axis(name) and values[0] not in LAYOUTS:
        word = _shown(node)
        raise Invalid(node.at, f"unknown layout '{word}'{did_you_mean(word, LAYOUTS, or_list=True)}")
    return [Cell(value, label_of(value)) for value in values]


def _shown(node: Node) -> str:
    return shorten(node.text) if isinstance(node, Scalar) else "[...]" if isinstance(node, List) else "{...}"


def _group(node: Node) -> tuple[DType, ...] | None:
    return GROUPS.get(node.text.lower()) if isinstance(node, Scalar) else None


def _dtype(node: Node) -> DType:
    if isinstance(node, Scalar) and (dtype := DType.parse(node.text)):
        return dtype
    word = _shown(node)
    hint = did_you_mean(word.rpartition(".")[2], [*DTYPES, *GROUPS], or_list=True)
    if len(words := word.split()) > 1 and all(DType.parse(part) or part in GROUPS for part in words):
        hint = "; a comma is missing"
    raise Invalid(node.at, f"unknown dtype '{word}'{hint}")


def _shape(node: Node) -> tuple[int, ...]:
    if isinstance(node, Scalar) and isinstance(node.value, str) and _SIZES_AS_TEXT.fullmatch(node.text):
        return tuple(map(int, re.findall("[0-9]+", node.text)))
    sizes = []
    for size in as_list(node):
        if not isinstance(size, Scalar) or type(size.value) is not int or size.value < 0:
            raise Invalid(
                size.at, f"a size on the axis 'shape' must be a whole number, 0 or more, not '{_shown(size)}'"
            )
        sizes.append(size.value)
    return tuple(sizes)


def _value(node: Node, label: str | None = None) -> object:
    if isinstance(node, Map):
        fields = {key: _group(field) or _value(field) for key, field in node.items.items()}
        return Record("_".join(map(label_of, fields.values())) if label is None else label, fields)
    if isinstance(node, List):
        return tuple(value for item in node.items for value in _group(item) or [_value(item)])
    return (DType.parse(node.value, words=False) or node.value) if isinstance(node.value, str) else node.value
