"""The keys with which an entry lists one case."""

from collections.abc import Collection

from specrun.model.record import Record
from specrun.spec.matrix.axes import Axes
from specrun.spec.matrix.matrices import SHORTHANDS, Matrix
from specrun.spec.yaml.nodes import Map, Scalar


def listing(matrix: Matrix, axes: Collection[str], entry: Map) -> dict[str, object]:
    """`matrix` has one case. An axis goes under the shorthand that `entry` uses for it, else under `matrix`."""
    shorthands = {
        axis: key
        for key, axis in SHORTHANDS.items()
        if entry.get(key) and not (key in ("dtypes", "layouts") and isinstance(entry.get(key), Map))
    }
    keys: dict[str, object] = {}
    inside: dict[str, object] = {}
    for key in matrix.keys:
        if not any(name in axes for name in key.names):
            continue
        if len(key.names) == 1 and key.names[0] in shorthands:
            keys[shorthands[key.names[0]]] = _values(key)
        else:
            inside[", ".join(key.names)] = _values(key)
    return keys | {"matrix": inside} if inside else keys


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
