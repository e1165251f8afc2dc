"""From the axes of an entry, its file's defaults and its template to the entry's cases."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

from specrun.conditions.comparisons import is_dtype_axis, is_layout_axis
from specrun.model.location import Location
from specrun.spec import limits
from specrun.spec.matrix.axes import Axes, Cell, Row, read_axes, split_names
from specrun.spec.matrix.labels import label_of
from specrun.spec.problems import Invalid, Problems
from specrun.spec.yaml.nodes import List, Map, Node, is_null

SHORTHANDS = {"ops": "op", "dtypes": "dtype", "shapes": "shape", "layouts": "layout"}
PER_TENSOR = ("dtypes", "layouts")


@dataclass(frozen=True)
class Matrix:
    keys: tuple[Axes, ...] = ()
    hidden: frozenset[str] = frozenset()  # a template's single values, which ids leave out

    @property
    def names(self) -> list[str]:
        """In the order of the id."""
        return sorted((name for key in self.keys for name in key.names), key=_rank)

    @property
    def count(self) -> int:
        return math.prod(len(key.rows) for key in self.keys)

    def over(self, lower: "Matrix", lower_first: bool) -> "Matrix":
        """With those axes of `lower` that this one lacks."""
        own = set(self.names)
        kept = tuple(rest for key in lower.keys if (rest := key.without(own)))
        return Matrix((*kept, *self.keys) if lower_first else (*self.keys, *kept), self.hidden | (lower.hidden - own))

    def only(self, rows: Sequence[Row], sizes: Mapping[str, object]) -> "Matrix":
        """The one case that `expand` made of these rows, as if it listed `sizes`."""
        chosen = {key.names: row for key, row in zip(self._keys_by_rank(), rows, strict=True)}
        keys = tuple(replace(key, rows=(_resized(key.names, chosen[key.names], sizes),)) for key in self.keys)
        return Matrix(keys, self.hidden.difference(sizes))

    def _keys_by_rank(self) -> list[Axes]:
        return sorted(self.keys, key=lambda key: min(map(_rank, key.names)))

    def expand(self) -> Iterator[tuple[dict[str, object], str, tuple[Row, ...]]]:
        """Each case's axes, the part of its id in brackets, and the rows that it is made of."""
        keys = self._keys_by_rank()
        place = {name: (outer, inner) for outer, key in enumerate(keys) for inner, name in enumerate(key.names)}
        places = [(name, *place[name]) for name in self.names]
        shown = [(outer, inner) for name, outer, inner in places if name not in self.hidden]
        first = dict(reversed(shown))  # where a row's own label stands for all its cells
        for rows in product(*(key.rows for key in keys)):
            axes = {name: rows[outer].cells[inner].value for name, outer, inner in places}
            labels = [
                rows[outer].label or rows[outer].cells[inner].label
                for outer, inner in shown
                if rows[outer].label is None or first[outer] == inner
            ]
            yield axes, "-".join(labels), rows


def _resized(names: tuple[str, ...], row: Row, sizes: Mapping[str, object]) -> Row:
    if sizes.keys().isdisjoint(names):
        return row
    cells = (
        Cell(sizes[name], label_of(sizes[name])) if name in sizes else cell
        for name, cell in zip(names, row.cells, strict=True)
    )
    return Row(tuple(cells), row.at)


def _rank(name: str) -> int:
    return (name == "op", is_dtype_axis(name), name == "shape", is_layout_axis(name), True).index(True)


class MatrixReader:
    def __init__(self, problems: Problems) -> None:
        self.problems = problems
        self._read: dict[tuple[tuple[str, ...], Node], Axes] = {}  # defaults and templates serve many entries

    def matrices(self, entry: Map, defaults: Map, template: Map) -> list[Matrix]:
        """Those whose union is the entry's cases."""
        own = self._layer(entry, ())
        inherited = self._layer(defaults, [key for key in defaults.items if _replaces(key, entry, defaults)])
        unwanted = [key for key in template.items if any(_drops(key, layer, template) for layer in (entry, defaults))]
        fallbacks = _hide_single_values(self._layer(template, unwanted))
        if len(own) * len(inherited) * len(fallbacks) > limits.MATRICES:
            raise Invalid(entry.at, f"the entry has more than the limit of {limits.MATRICES:,} matrices")
        matrices = [a.over(b, True).over(c, False) for a, b, c in product(own, inherited, fallbacks)]
        if any(len(matrix.names) > limits.AXES for matrix in matrices):
            raise Invalid(entry.at, f"the entry has more than the limit of {limits.AXES} axes")
        return matrices

    def _layer(self, layer: Map, ignored: Sequence[str]) -> list[Matrix]:
        shorthands = []
        for key, name in SHORTHANDS.items():
            if key not in ignored and (node := layer.get(key)):
                if key in PER_TENSOR and isinstance(node, Map) and node.items:
                    shorthands += self._keys(node, f"{name}_")
                else:
                    shorthands += self._key(name, layer.key_at[key], node)
        written = None if "matrix" in ignored else layer.get("matrix")
        if isinstance(written, List) and not written.items:
            raise Invalid(written.at, "the list of matrices is empty, so the entry has no cases")
        matrices = layer.maps("matrix") if written else [Map(layer.at)]
        return [_matrix([*shorthands, *self._keys(matrix)]) for matrix in matrices]

    def matrix(self, written: Map) -> Matrix:
        return _matrix(self._keys(written))

    def _keys(self, matrix: Map, prefix: str = "") -> list[Axes]:
        return [axes for key, node in matrix.items.items() for axes in self._key(key, matrix.key_at[key], node, prefix)]

    def _key(self, key: str, at: Location, node: Node, prefix: str = "") -> list[Axes]:
        with self.problems.catching():
            names = tuple(prefix + name for name in split_names(key, at, "an axis"))
            if (names, node) in self._read:
                return [self._read[names, node]]
            before = self.problems.count
            axes = read_axes(names, at, node, self.problems)
            if self.problems.count == before:
                self._read[names, node] = axes
            return [axes]
        return []


def _matrix(keys: list[Axes]) -> Matrix:
    seen: dict[str, Location] = {}
    for key in sorted(keys, key=lambda key: key.at):
        for name in key.names:
            if name in seen:
                raise Invalid(key.at, f"the axis '{name}' is given twice; it is first on line {seen[name].line}")
            seen[name] = key.at
    return Matrix(tuple(keys))


def _replaces(key: str, upper: Map, lower: Map) -> bool:
    """Two mappings merge by axis; anything else replaces the key."""
    return key in upper.items and not (isinstance(upper.items[key], Map) and isinstance(lower.items[key], Map))


def _drops(key: str, upper: Map, template: Map) -> bool:
    """A template's `dtype_x` must not win over the `dtypes: [...]` of its user."""
    if key not in upper.items:
        return False
    per_tensor = key in PER_TENSOR and isinstance(template.items[key], Map)
    return (is_null(upper.items[key]) and key != "matrix") or (per_tensor and not isinstance(upper.items[key], Map))


def _hide_single_values(matrices: list[Matrix]) -> list[Matrix]:
    labels: dict[str, set[str]] = {}
    for key in (key for matrix in matrices for key in matrix.keys):
        for index, name in enumerate(key.names):
            labels.setdefault(name, set()).update(row.label or row.cells[index].label for row in key.rows)
    hidden = frozenset(name for name, distinct in labels.items() if len(distinct) == 1)
    return [Matrix(matrix.keys, hidden) for matrix in matrices]
