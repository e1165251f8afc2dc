"""A neighbour as YAML. It is loaded like any other entry, so what is printed in the end is what was run."""

import ast
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from specrun.model.case import Case
from specrun.search.neighbours import Neighbour
from specrun.spec import CaseRef, Spec
from specrun.spec.loading import entry_loader
from specrun.spec.matrix.listing import listing
from specrun.spec.matrix.matrices import SHORTHANDS
from specrun.spec.problems import Problems
from specrun.spec.project import find_project
from specrun.spec.yaml.document import read_document
from specrun.spec.yaml.nodes import List, Map, Node, as_list, is_null
from specrun.spec.yaml.writer import Block, node_of, yaml_text

_AXIS_KEYS = ("matrix", *SHORTHANDS)
AxisKeys = dict[str, List]  # in place of the entry's own


class OneCase(NamedTuple):
    entry: Map
    case: Case

    @property
    def text(self) -> str:
        """Indented as an item of `tests`."""
        keys = {key: Block(node.items) if isinstance(node, Map) else node for key, node in self.entry.items.items()}
        return yaml_text([Block(keys)], indent="  ")


class NoSuchCase(Exception):
    """The neighbour makes no valid entry; the text says why."""


class Entries:
    """Those that can be made of one case's entry."""

    def __init__(self, ref: CaseRef) -> None:
        path = Path(ref.at.file)
        self._ref, self._written = ref, ref.source.written
        self._load = entry_loader(path, find_project(path).template_dirs, ref.source.is_problem)
        self._matrices = self._as_list(read_document(path, Problems()).map("defaults").get("matrix"))

    def alone(self, name: str, neighbour: Neighbour) -> OneCase:
        """An entry of this name, whose only case is the neighbour."""
        keys = self._keys(name, neighbour, {})
        spec = self._loaded(keys)
        # A condition may name an axis that only another of the entry's matrices has.
        if spec.problems and (lacking := [axis for axis in self._ref.source.axes if axis not in self._ref.axes]):
            keys = self._keys(name, neighbour, {axis: [None] for axis in lacking})
            spec = self._loaded(keys)
        if spec.problems:
            raise NoSuchCase(str(spec.problems[0]))
        if spec.cases[0].varies:  # by the defaults or the template
            keys["vary"] = None
            spec = self._loaded(keys)
        return OneCase(self._map(keys), spec.cases[0].build())

    def cases(self, keys: AxisKeys) -> dict[str, CaseRef]:
        """Of the entry with these keys; none if it is not valid with them."""
        return {case.name: case for case in self._loaded({**self._written.items, **keys}).cases}

    def extended(self, keys: AxisKeys, axes: Mapping[str, object]) -> AxisKeys:
        """An axis that the entry lists by a shorthand such as `shapes` grows there; the others make a new matrix."""
        at, keys, axes = self._written.at, dict(keys), dict(axes)
        for shorthand, name in SHORTHANDS.items():
            if name in axes and isinstance(listed := keys.get(shorthand, self._written.get(shorthand)), List):
                keys[shorthand] = List(at, [*listed.items, node_of(axes.pop(name), at)])
        if axes:
            matrices = keys["matrix"].items if "matrix" in keys else self._matrices
            keys["matrix"] = List(at, [*matrices, node_of(self._row(axes), at)])
        return keys

    def listing(self, neighbour: Neighbour) -> str:
        """The keys to merge into the entry so that it lists the neighbour, on one line."""
        axes = listing(self._ref.alone(neighbour.axes), neighbour.axes, self._ref.source.keys)
        return one_line({**axes, **self._changed_keys(neighbour)})

    def _changed_keys(self, neighbour: Neighbour) -> dict[str, Any]:
        keys: dict[str, Any] = {"tensors": dict(neighbour.tensors)}
        keys["args"] = {name: repr(each) if isinstance(each, str) else each for name, each in neighbour.args.items()}
        if neighbour.keywords or neighbour.omitted:
            case = self._ref.build()
            assert case.call
            keys["call"] = _called_with(case.call.text, neighbour)
            keys["expect"] = {output: _called_with(each.text, neighbour) for output, each in case.expect.items()}
            for name in (each.name for each in case.tensors if each.grad and each.name in neighbour.omitted):
                keys["tensors"][name] = {"grad": False}
        return {key: value for key, value in keys.items() if value}

    def _loaded(self, keys: Mapping[str, object]) -> Spec:
        return self._load(self._map(keys))

    def _map(self, keys: Mapping[str, object]) -> Map:
        places = {key: self._written.key_at.get(key, self._written.at) for key in keys}
        return Map(self._written.at, {key: node_of(value, places[key]) for key, value in keys.items()}, places)

    def _keys(self, name: str, neighbour: Neighbour, more_axes: Mapping[str, object]) -> dict[str, object]:
        entry = self._ref.source
        keys: dict[str, object] = {"name": name, **self._axes(neighbour.axes, more_axes)}
        for key, node in entry.written.items.items():
            if key not in (*_AXIS_KEYS, "vary") or is_null(node):
                keys.setdefault(key, node)
        for key, new in self._changed_keys(neighbour).items():
            own = entry.written.map(key)
            if key == "tensors":
                new = {each: {**own.map(each).items, **fields} for each, fields in new.items()}
            keys[key] = own.items | new if key in ("tensors", "args") else new
        if neighbour.config:
            keys["config"] = neighbour.config
        if neighbour.waived:
            rule = {"check": neighbour.waived, "reason": "the failure shows without them"}
            keys["waive"] = [*entry.keys.maps("waive"), rule]
        return keys

    def _axes(self, axes: Mapping[str, object], more_axes: Mapping[str, object]) -> dict[str, object]:
        entry, matrix = self._ref.source, self._ref.alone(axes)
        shown = [name for name in matrix.names if name not in matrix.hidden or name in entry.unlisted]
        keys: dict[str, object] = dict(listed := listing(matrix, shown, entry.keys))
        inside = {**listed.get("matrix", {}), **more_axes}
        if isinstance(entry.written.get("matrix"), List):  # only a list replaces the matrix of the defaults
            keys["matrix"] = [inside]
        elif inside:
            keys["matrix"] = inside
        return keys

    def _row(self, axes: dict[str, object]) -> dict[str, object]:
        listed = {
            name.strip() for each in self._matrices for key in getattr(each, "items", ()) for name in key.split(",")
        }
        known = {name: value for name, value in axes.items() if name in self._ref.axes}
        row = listing(self._ref.alone(known), listed | known.keys(), Map(self._written.at)).get("matrix", {})
        row |= {name: [value] for name, value in axes.items() if name not in known}
        return {key: _bare(values) for key, values in row.items()}

    def _as_list(self, inherited: Node | None) -> list[Node]:
        """The entry's matrices as a list of its own, which replaces those of the defaults."""
        own = self._written.get("matrix")
        if isinstance(own, Map) and isinstance(inherited, Map):
            kept = {key: node for key, node in inherited.items.items() if key not in own.items}
            return [node_of(kept | own.items, own.at)]
        return as_list(own if "matrix" in self._written.items else inherited) or [Map(self._written.at)]


def one_line(keys: Mapping[str, object]) -> str:
    """Several keys stand in braces, so that the line is YAML."""
    line = yaml_text(Block(keys=keys)).removeprefix("keys: ").strip()
    return line if len(keys) > 1 else line[1:-1]


def _called_with(expression: str, neighbour: Neighbour) -> str:
    class Omitting(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return ast.Constant(None) if node.id in neighbour.omitted else node

    tree = Omitting().visit(ast.parse(expression.strip(), mode="eval"))
    if call := outermost_call(tree):
        written: dict[str | None, ast.expr] = {each.arg: each.value for each in call.keywords}
        positional = {ast.unparse(each): each for each in call.args}
        changed: Mapping[str, Any] = neighbour.keywords
        for name, value in changed.items():
            by_position = positional.get(repr(neighbour.literals[name])) if name in neighbour.literals else None
            if isinstance(literal := written.get(name, by_position), ast.Constant):
                literal.value = value
            else:
                call.keywords.append(ast.keyword(name, ast.Constant(value)))
    return ast.unparse(tree)


def outermost_call(tree: ast.AST) -> ast.Call | None:
    return next((node for node in ast.walk(tree) if isinstance(node, ast.Call)), None)


def _bare(values: object) -> object:
    """`N: 75` says the same as `N: [75]`."""
    return values[0] if isinstance(values, list) and isinstance(values[0], int | str) else values
