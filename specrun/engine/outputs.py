"""Names the tensors within what a call returns: `result`, `result[0]`, `result['a']`."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from specrun.model.outcome import Finding, Kind
from specrun.model.signals import Caught


def is_result(output: str) -> bool:
    return output == "result" or output.startswith(("result[", "result."))


def is_gradient(output: str, tensors: Mapping[str, Any]) -> bool:
    return output.endswith(".grad") and output.removesuffix(".grad") in tensors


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


def tensors_in(path: str, value: Any) -> dict[str, torch.Tensor]:
    return {name: leaf for name, leaf in leaves(path, value) if isinstance(leaf, torch.Tensor)}


def map_tensors(function: Callable[[torch.Tensor], Any], value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return function(value)
    if not tensors_in("", value):
        return value
    if isinstance(value, Mapping):
        items = {key: map_tensors(function, item) for key, item in value.items()}
        return items if type(value) is dict or not dataclasses.is_dataclass(value) else type(value)(**items)
    if isinstance(value, tuple | list):
        mapped = [map_tensors(function, item) for item in value]
        return type(value)(*mapped) if hasattr(value, "_fields") else type(value)(mapped)
    changed = {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}
    return dataclasses.replace(value, **map_tensors(function, changed))


def pairs(path: str, got: Any, want: Any) -> Iterator[tuple[str, Any, Any] | Finding]:
    """Walks a result and its reference together; gives a finding where they are built differently."""
    got_parts, want_parts = parts(got), parts(want)
    if got_parts is not None and want_parts is not None and got_parts.keys() == want_parts.keys():
        for selector, item in got_parts.items():
            yield from pairs(path + selector, item, want_parts[selector])
    elif (got is None) != (want is None) or (got_parts is not None and (want_parts or tensors_in("", got))):
        yield Finding(Kind.MISSING, f"{path}: is {_described(got)}, but its reference is {_described(want)}", path)
    elif got is not None:
        yield path, got, want


def _described(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"a mapping of {', '.join(map(repr, value))}"
    if (items := parts(value)) is not None:
        return f"a {type(value).__name__} of {len(items)}"
    return "None" if value is None else f"a {type(value).__name__.lower()}"


def select(output: str, result: Any, tensors: Mapping[str, Any]) -> Any:
    """What a key of `expect` names: a tensor of the spec, or a part of the result."""
    if output in tensors:
        return tensors[output]
    try:
        return eval(output, {"result": result})
    except (LookupError, AttributeError, TypeError) as error:
        message = f"{output}: the call returned {_described(result)}, which has no such part"
        raise Caught(Finding(Kind.MISSING, message, output)) from error
