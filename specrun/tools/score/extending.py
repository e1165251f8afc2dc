"""An entry with one more case: the keys that say so, and the cases that the loader makes of them."""

from collections.abc import Mapping
from pathlib import Path

from specrun.spec import CaseRef
from specrun.spec.loading import entry_loader
from specrun.spec.matrix.listing import listing
from specrun.spec.matrix.matrices import SHORTHANDS
from specrun.spec.problems import Problems
from specrun.spec.project import find_project
from specrun.spec.yaml.document import read_document
from specrun.spec.yaml.nodes import List, Map, Node, as_list
from specrun.spec.yaml.writer import node_of, yaml_text

Keys = dict[str, List]  # in place of the entry's own


class Extender:
    def __init__(self, ref: CaseRef) -> None:
        """New cases differ from `ref` only in the axes that are asked for."""
        path = Path(ref.at.file)
        self._ref, self._written = ref, ref.source.written
        self._load = entry_loader(path, find_project(path).template_dirs)
        self._matrices = self._as_list(read_document(path, Problems()).map("defaults").get("matrix"))

    def cases(self, keys: Keys) -> dict[str, CaseRef]:
        """Empty if the entry is not valid with these keys."""
        at = self._written.at
        entry = Map(at, {**self._written.items, **keys}, dict.fromkeys(keys, at) | self._written.key_at)
        return {case.name: case for case in self._load(entry).cases}

    def extended(self, keys: Keys, axes: Mapping[str, object]) -> Keys:
        """An axis that the entry lists by a shorthand such as `shapes` grows there; the others make a new matrix."""
        at, keys, axes = self._written.at, dict(keys), dict(axes)
        for shorthand, name in SHORTHANDS.items():
            if name in axes and isinstance(listed := keys.get(shorthand, self._written.get(shorthand)), List):
                keys[shorthand] = List(at, [*listed.items, node_of(axes.pop(name), at)])
        if axes:
            matrices = keys["matrix"].items if "matrix" in keys else self._matrices
            keys["matrix"] = List(at, [*matrices, node_of(self._row(axes), at)])
        return keys

    def _row(self, axes: dict[str, object]) -> dict[str, object]:
        listed = {
            name.strip() for each in self._matrices for key in getattr(each, "items", ()) for name in key.split(",")
        }
        known = {name: value for name, value in axes.items() if name in self._ref.axes}
        matrix = self._ref.alone(known)  # type: ignore[arg-type]  # it takes any value, not only sizes
        row = listing(matrix, listed | known.keys(), Map(self._written.at)).get("matrix", {})
        row |= {name: [value] for name, value in axes.items() if name not in known}
        return {key: _bare(values) for key, values in row.items()}

    def _as_list(self, inherited: Node | None) -> list[Node]:
        """The entry's matrices as a list of its own, which replaces those of the defaults."""
        own = self._written.get("matrix")
        if isinstance(own, Map) and isinstance(inherited, Map):
            kept = {key: node for key, node in inherited.items.items() if key not in own.items}
            return [node_of(kept | own.items, own.at)]
        return as_list(own if "matrix" in self._written.items else inherited) or [Map(self._written.at)]


def _bare(values: object) -> object:
    """`N: 75` says the same as `N: [75]`."""
    return values[0] if isinstance(values, list) and isinstance(values[0], int | str) else values


def keys_text(keys: Keys) -> str:
    lines = []
    for key, listed in keys.items():
        if key == "matrix":
            lines += ["matrix:", *(f"  - {_indented(item)}" for item in listed.items)]
        else:
            lines.append(f"{key}: {_indented(listed)}")
    return "".join(f"{line}\n" for line in lines)


def _indented(node: Node) -> str:
    return yaml_text(node, block_levels=0).strip().replace("\n", "\n    ")
