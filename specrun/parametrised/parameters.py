"""A test's parameters as a flat table of plain values, under names such as `n`, `shape[1]` and `config.heads`."""

import ast
import copy
import dataclasses
import sys
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

Values = Mapping[str, Any]  # by name: a number, a flag, text, a dtype's name, a tuple of offsets, None or `Opaque`


class Opaque(NamedTuple):
    """A value that is not plain, such as a function. It equals another only if both are the same object."""

    identity: int


def flattened(parameters: Mapping[str, object]) -> dict[str, Any]:
    table: dict[str, Any] = {}

    def note(name: str, value: Any) -> object:
        if _is_dtype(value):
            table[name] = str(value).removeprefix("torch.")
        elif value is None or type(value) in (bool, int, float, str):
            table[name] = value
        else:
            table[name] = tuple(value) if _is_offsets(value) else Opaque(id(value))
        return value

    for name, value in parameters.items():
        _mapped(name, value, note)
    return table


def changed(parameters: Mapping[str, object], changes: Values) -> dict[str, object]:
    """Each new value takes the type of the old one. Lists and dicts are copies, since a test may use them up."""

    def change(name: str, old: Any) -> object:
        if name not in changes:
            return old
        if _is_dtype(old):
            return getattr(sys.modules["torch"], changes[name].removeprefix("torch."))
        return type(old)(changes[name]) if _is_offsets(old) else changes[name]

    return {name: _mapped(name, value, change) for name, value in parameters.items()}


def _mapped(name: str, value: Any, visit: Callable[[str, Any], object]) -> object:
    if _is_offsets(value):
        return visit(name, copy.copy(value))
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        named: Any = value
        return named._make(_mapped(f"{name}.{key}", item, visit) for key, item in named._asdict().items())
    if type(value) in (tuple, list) or type(value).__name__ == "Size":
        return type(value)([_mapped(f"{name}[{index}]", item, visit) for index, item in enumerate(value)])
    if type(value) is dict and all(type(key) is str for key in value):
        return {key: _mapped(f"{name}.{key}", item, visit) for key, item in value.items()}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        given = {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}
        fields = {key: _mapped(f"{name}.{key}", item, visit) for key, item in given.items()}
        is_same = all(fields[key] is item for key, item in given.items())
        return value if is_same else dataclasses.replace(value, **fields)
    return visit(name, value)


def _is_dtype(value: object) -> bool:
    return (type(value).__module__, type(value).__name__) == ("torch", "dtype")


def _is_offsets(value: Any) -> bool:
    """Where sequences start, and the last one ends. `[0, 1, 2]` is more likely a list of indices."""
    if type(value) not in (tuple, list) or len(value) < 2 or any(type(each) is not int for each in value):
        return False
    return value[0] == 0 and value[-1] >= len(value) and all(start <= end for start, end in pairwise(value))


def shown(value: object) -> str:
    return str(list(value)) if type(value) is tuple else str(value)


def assignments(changes: Values) -> list[str]:
    """Such as `n=1`. `parse_assignment` reads them."""
    return [f"{name}={shown(value)}" for name, value in changes.items()]


def parse_assignment(text: str) -> tuple[str, object]:
    name, _, value = text.rpartition("=")
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return name, value
