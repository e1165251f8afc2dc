"""Finds and replaces the tensors in a value: in tuples, lists, mappings and dataclasses, however deep.

A process that compiles on stand-ins has no torch, so this module does not import it.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch


def _is_tensor(value: Any) -> bool:
    return hasattr(type(value), "untyped_storage")


def parts(value: Any) -> dict[str, Any] | None:
    """A container's items by the text that selects them; None for anything else."""
    if isinstance(value, Mapping):
        return {f"[{key!r}]": item for key, item in value.items()}
    if isinstance(value, tuple | list):
        return {f"[{index}]": item for index, item in enumerate(value)}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {f".{field.name}": getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def leaves(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    items = parts(value)
    if items is None:
        yield path, value
    for selector, item in (items or {}).items():
        yield from leaves(path + selector, item)


def tensors_by_path(path: str, value: Any) -> dict[str, torch.Tensor]:
    return {name: leaf for name, leaf in leaves(path, value) if _is_tensor(leaf)}


def tensors_in(value: Any) -> list[torch.Tensor]:
    """Also the one behind a descriptor, or behind what `triton.reinterpret` gives."""
    if _is_tensor(value):
        return [value]
    if (items := parts(value)) is not None:
        return [tensor for item in items.values() for tensor in tensors_in(item)]
    is_a_holder = hasattr(value, "block_shape") or hasattr(value, "data_ptr")
    return tensors_in(getattr(value, "base", None)) if is_a_holder else []


def map_tensors(function: Callable[[torch.Tensor], Any], value: Any) -> Any:
    if _is_tensor(value):
        return function(value)
    if not tensors_by_path("", value):
        return value
    if isinstance(value, Mapping):
        items = {key: map_tensors(function, item) for key, item in value.items()}
        return items if type(value) is dict or not dataclasses.is_dataclass(value) else type(value)(**items)
    if isinstance(value, tuple | list):
        mapped = [map_tensors(function, item) for item in value]
        return type(value)(*mapped) if hasattr(value, "_fields") else type(value)(mapped)
    changed = {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}
    return dataclasses.replace(value, **map_tensors(function, changed))
