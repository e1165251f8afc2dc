"""The keys with which an entry lists one case."""

from collections.abc import Collection
from typing import Any

from specrun.model.record import Record
from specrun.spec.matrix.axes import Axes
from specrun.spec.matrix.matrices import PER_TENSOR, SHORTHANDS, Matrix
from specrun.spec.yaml.nodes import Map, Scalar


def listing(matrix: Matrix, axes: Collection[str], entry: Map) -> dict[str, Any]:
    """`matrix` has one case. An axis goes under the shorthand that `entry` uses for it, else under `matrix`."""
    keys: dict[str, Any] = {}
    for key in matrix.keys:
        if any(name in axes for name in key.names):
            outer, inner = _place(key.names, entry)
            keys[outer] = {**keys.get(outer, {}), inner: _values(key)} if inner else _values(key)
    return keys


def _place(names: tuple[str, ...], entry: Map) -> tuple[str, str | None]:
    for shorthand, axis in SHORTHANDS.items():
        written = entry.get(shorthand)
        if shorthand in PER_TENSOR and isinstance(written, Map):
            if all(name.startswith(f"{axis}_") for name in names):
                return shorthand, ", ".join(name.removeprefix(f"{axis}_") for name in names)
        elif written and names == (axis,):
            return shorthand, None
    return "matrix", ", ".join(names)


def _values(key: Axes) -> object:
    [row] = key.rows
    values = [cell.value for cell in row.cells]
    # As text, a symbol needs its quotes. A record equals its label, so that is kept as it was written.
    items = [
        Scalar(row.at, each, each, '"') if type(each) is str and not each.isidentifier() else each for each in values
    ]
    if len(items) > 1:
        return {row.label: items} if row.label else [items]
    if isinstance(values[0], Record):
        return {str(values[0]): items[0]}
    return {row.label: items[0]} if row.label else items
