"""The matrix of a recorded entry, with a row for each launch."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, count
from typing import Any

from specrun.conditions.comparisons import is_dtype_axis, is_layout_axis
from specrun.spec.matrix.labels import label_of, text_label
from specrun.spec.matrix.matrices import SHORTHANDS
from specrun.spec.yaml.writer import Block
from specrun.tools.scaffold.entry import section

Column = tuple[Any, ...]  # one value for each launch. Compare them by `repr`: 1, 1.0 and True are different constants


def has_a_meaning(name: str) -> bool:
    """As the name of an axis."""
    return is_dtype_axis(name) or is_layout_axis(name) or name in ("shape", "backend", *SHORTHANDS)


def is_constant(column: Sequence[object]) -> bool:
    return len(set(map(repr, column))) == 1


def unused(name: str, is_taken: Callable[[str], bool]) -> str:
    """The name, or else the name with the first number that makes it free."""
    return next(each for each in chain([name], (f"{name}-{number}" for number in count(2))) if not is_taken(each))


class LaunchTable:
    def __init__(self, taken: Iterable[str]) -> None:
        self.columns: dict[str, Column] = {}
        self._taken = set(taken)
        self._own: dict[str, str] = {}
        self._in_ids: list[str] = []

    def put(self, name: str, column: Column) -> None:
        """Under this very name."""
        self.columns[name] = column
        self._in_ids.append(name)

    def add(self, name: str, column: Column, *, in_ids: bool = True, shared: bool = True) -> str:
        """Under a name like this, which is returned. With `shared`, an equal column that was added serves for both."""
        if shared and repr(column) in self._own:
            return self._own[repr(column)]
        while name in self._taken or name in self.columns:
            name += "_"
        name = f"the_{name}" if has_a_meaning(name) else name
        self.columns[name] = column
        self._own |= {repr(column): name} if shared else {}
        self._in_ids += [name] if in_ids else []
        return name

    def expression(self, name: str, texts: Sequence[str]) -> str:
        """Python that may differ from launch to launch."""
        if is_constant(texts):
            return texts[0]
        return "{{ " + self.add(name, tuple(texts), in_ids=False) + " }}"

    def matrix(self) -> Block:
        """Each row has a label, since its values would make too long an id."""
        rows = {repr(row): row for row in zip(*self.columns.values(), strict=True)}.values()
        telling = [name for name in self._in_ids if not is_constant(self.columns[name])] or self._in_ids[:3]
        labelled = Block()
        for row in rows:
            cells = dict(zip(self.columns, row, strict=True))
            label = text_label("-".join(label_of(cells[name]) for name in telling) or "launch")[:60].rstrip("-._")
            labelled[unused(label, labelled.__contains__)] = row[0] if len(row) == 1 else row
        return section(", ".join(self.columns), labelled)
