"""An entry's matrix, with a row for each launch."""

from collections.abc import Iterable, Sequence

from specrun.conditions.comparisons import is_dtype_axis, is_layout_axis
from specrun.spec.matrix.labels import label_of, text_label
from specrun.spec.matrix.matrices import SHORTHANDS
from specrun.spec.yaml.scalars import plain_value
from specrun.tools.scaffold import quoted

Column = tuple[str, ...]  # as YAML, one for each launch


def has_a_meaning(name: str) -> bool:
    """As the name of an axis."""
    return is_dtype_axis(name) or is_layout_axis(name) or name in ("shape", "backend", *SHORTHANDS)


def is_constant(column: Sequence[object]) -> bool:
    return len(set(column)) == 1


class Table:
    def __init__(self, taken: Iterable[str]) -> None:
        self.columns: dict[str, Column] = {}
        self._taken = set(taken)
        self._own: dict[Column, str] = {}
        self._in_ids: list[str] = []

    def put(self, name: str, column: Column) -> None:
        """Under this very name."""
        self.columns[name] = column
        self._in_ids.append(name)

    def add(self, name: str, column: Column, *, in_ids: bool = True, shared: bool = True) -> str:
        """Under a name like this, which is returned. With `shared`, an equal column that was added serves for both."""
        if shared and column in self._own:
            return self._own[column]
        while name in self._taken or name in self.columns:
            name += "_"
        name = f"the_{name}" if has_a_meaning(name) else name
        self.columns[name] = column
        self._own |= {column: name} if shared else {}
        self._in_ids += [name] if in_ids else []
        return name

    def expression(self, name: str, texts: Sequence[str]) -> str:
        """Python that may differ from launch to launch."""
        if is_constant(texts):
            return texts[0]
        return "{{ " + self.add(name, tuple(map(quoted, texts)), in_ids=False) + " }}"

    def lines(self) -> list[str]:
        """Each row has a label, since its values would make too long an id."""
        if not self.columns:
            return []
        rows = dict.fromkeys(zip(*self.columns.values(), strict=True))
        telling = [name for name in self._in_ids if not is_constant(self.columns[name])] or self._in_ids[:3]
        labels: list[str] = []
        for row in rows:
            cells = dict(zip(self.columns, row, strict=True))
            label = text_label("-".join(_label(cells[name]) for name in telling) or "launch")[:60].rstrip("-._")
            numbered = (f"{label}-{number}" for number in range(2, len(rows) + 2))
            labels.append(next(each for each in (label, *numbered) if each not in labels))
        texts = [row[0] if len(row) == 1 else f"[{', '.join(row)}]" for row in rows]
        names = ", ".join(self.columns)
        head = [f"? {names}", ":"] if len(names) > 1000 else [f"{names}:"]  # YAML's limit for a key without its mark
        return [*head, *(f"  {quoted(label)}: {text}" for label, text in zip(labels, texts, strict=True))]


def _label(cell: str) -> str:
    if cell.startswith("["):
        return "x".join(cell.strip("[]").split(", ")) or "scalar"
    return label_of(plain_value(cell.strip('"')))
