"""The names of outputs: `out`, `x.grad`, and within what a call returns `result`, `result[0]`, `result['a']`."""

from collections.abc import Iterator, Mapping
from typing import Any

from specrun.model.outcome import Finding, Kind
from specrun.model.signals import Caught
from specrun.tensors.nested import parts, tensors_in


def is_result(output: str) -> bool:
    return output == "result" or output.startswith(("result[", "result."))


def is_gradient(output: str, tensors: Mapping[str, Any]) -> bool:
    return output.endswith(".grad") and output.removesuffix(".grad") in tensors


def pairs(path: str, got: Any, want: Any) -> Iterator[tuple[str, Any, Any] | Finding]:
    """Walks a result and its reference together; gives a finding where they are built differently."""
    got_parts, want_parts = parts(got), parts(want)
    if got_parts is not None and want_parts is not None and got_parts.keys() == want_parts.keys():
        for selector, item in got_parts.items():
            yield from pairs(path + selector, item, want_parts[selector])
    elif (got is None) != (want is None) or (got_parts is not None and (want_parts or tensors_in(got))):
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
