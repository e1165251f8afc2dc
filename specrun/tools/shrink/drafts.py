"""Each attempt is an entry of one case, loaded like any other. So what is printed in the end is what was run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from specrun.model.case import Case
from specrun.model.sizes import Sizes
from specrun.spec import CaseRef, Spec
from specrun.spec.matrix.listing import listing
from specrun.spec.matrix.matrices import SHORTHANDS
from specrun.spec.yaml.nodes import List, Map, is_null
from specrun.spec.yaml.writer import node_of, yaml_text

_AXIS_KEYS = ("matrix", *SHORTHANDS)


@dataclass(frozen=True)
class Draft:
    """How an entry differs from the one that failed."""

    name: str
    sizes: Sizes = field(default_factory=dict)
    tensors: Mapping[str, Mapping[str, object]] = field(default_factory=dict)  # fields that replace the written ones
    config: str | None = None
    waived: tuple[str, ...] = ()

    def with_field(self, tensor: str, key: str, value: object) -> "Draft":
        return replace(self, tensors={**self.tensors, tensor: {**self.tensors.get(tensor, {}), key: value}})


class Written(NamedTuple):
    entry: Map
    case: Case

    @property
    def text(self) -> str:
        """Indented as an item of `tests`."""
        lines = yaml_text(List(self.entry.at, [self.entry]), block_levels=2).rstrip("\n").split("\n")
        return "".join(f"  {line}\n" if line else "\n" for line in lines if line != "...")


class NoSuchCase(Exception):
    """The draft is no valid entry; the text says why."""


class Drafter:
    def __init__(self, ref: CaseRef, load: Callable[[Map], Spec]) -> None:
        self._ref, self._load = ref, load

    def written(self, draft: Draft) -> Written:
        keys = self._keys(draft, {})
        spec = self._loaded(keys)
        # A condition may name an axis that only another of the entry's matrices has.
        if spec.problems and (lacking := [name for name in self._ref.source.axes if name not in self._ref.axes]):
            keys = self._keys(draft, {name: [None] for name in lacking})
            spec = self._loaded(keys)
        if spec.problems:
            raise NoSuchCase(str(spec.problems[0]))
        if spec.cases[0].varies:  # by the defaults or the template
            keys["vary"] = None
            spec = self._loaded(keys)
        return Written(self._map(keys), spec.cases[0].build())

    def _loaded(self, keys: Mapping[str, object]) -> Spec:
        return self._load(self._map(keys))

    def _map(self, keys: Mapping[str, object]) -> Map:
        written = self._ref.source.written
        entry = Map(written.at)
        for key, value in keys.items():
            at = written.key_at.get(key, written.at)
            entry.put(key, at, node_of(value, at))
        return entry

    def _keys(self, draft: Draft, more_axes: Mapping[str, object]) -> dict[str, object]:
        entry = self._ref.source
        keys: dict[str, object] = {"name": draft.name, **self._axes(draft.sizes, more_axes)}
        for key, node in entry.written.items.items():
            if key not in (*_AXIS_KEYS, "vary") or is_null(node):
                keys.setdefault(key, node)
        if draft.tensors:
            own = entry.written.map("tensors")
            keys["tensors"] = own.items | {name: {**own.map(name).items, **new} for name, new in draft.tensors.items()}
        if draft.config:
            keys["config"] = draft.config
        if draft.waived:
            rule = {"check": draft.waived, "reason": "the failure shows without them"}
            keys["waive"] = [*entry.keys.maps("waive"), rule]
        return keys

    def _axes(self, sizes: Sizes, more_axes: Mapping[str, object]) -> dict[str, object]:
        entry, matrix = self._ref.source, self._ref.alone(sizes)
        shown = [name for name in matrix.names if name not in matrix.hidden or name in entry.unlisted]
        keys: dict[str, object] = dict(listed := listing(matrix, shown, entry.keys))
        inside = {**listed.get("matrix", {}), **more_axes}
        if isinstance(entry.written.get("matrix"), List):  # only a list replaces the matrix of the defaults
            keys["matrix"] = [inside]
        elif inside:
            keys["matrix"] = inside
        return keys
