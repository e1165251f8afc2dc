"""Adds to Triton's cache key what it leaves out, so that no case runs another case's binary.

Triton's key omits plain globals: kernels that differ only in `op = tl.exp` and `op = tl.log` share a binary.
It also spells the constants `1` and `"1"` alike.
"""

import hashlib
import inspect
import linecache
import re
from collections.abc import Callable, Iterator
from types import CodeType, ModuleType
from typing import Any

from triton.compiler.compiler import ASTSource
from triton.runtime.jit import JITCallable

from specrun.backends.triton.state import wrap

_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


def install() -> None:
    wrap(ASTSource, "hash", _hash)


def _hash(original: Callable[[Any], str], source: Any) -> str:
    constants = [value for _, value in sorted(source.constants.items())]
    parts = [original(source), *_describe([source.fn, *constants], frozenset(), {})]
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


def _describe(value: Any, names: frozenset[str], seen: dict[int, Any]) -> Iterator[str]:
    """`names` are the attributes that the code in hand may read."""
    if isinstance(value, str | int | float | None):
        yield repr(value)
    elif isinstance(value, tuple | list | dict):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _describe(item, names, seen)
    else:
        yield _name(value)
        if isinstance(value, JITCallable) and not _is_tritons(value) and id(value) not in seen:
            seen[id(value)] = value
            yield from _describe_function(value.fn, seen)
        elif not callable(value) or isinstance(value, type):
            yield from _describe_attributes(value, names, seen)


def _name(value: Any) -> str:
    if isinstance(value, ModuleType):
        return value.__name__
    if hasattr(type(value), "__get__") or isinstance(value, type | JITCallable):
        return f"{getattr(value, '__module__', '')}.{getattr(value, '__qualname__', '')}"
    return _ADDRESS.sub("", repr(value))


def _is_tritons(value: Any) -> bool:
    module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    return str(module).partition(".")[0] in ("triton", "torch", "numpy", "math")


def _describe_attributes(value: Any, names: frozenset[str], seen: dict[int, Any]) -> Iterator[str]:
    key = hash((id(value), names))
    if _is_tritons(value) or key in seen:
        return
    seen[key] = value
    attributes = getattr(value, "__dict__", {})
    for name in sorted(names & attributes.keys()):
        yield from _describe(attributes[name], names, seen)


def _describe_function(function: Any, seen: dict[int, Any]) -> Iterator[str]:
    yield "".join(linecache.getlines(function.__code__.co_filename))
    names = frozenset(_names(function.__code__))
    captured = inspect.getclosurevars(function).nonlocals if function.__closure__ else {}
    reached = {name: function.__globals__[name] for name in sorted(names) if name in function.__globals__}
    yield from _describe([reached, dict(captured), function.__defaults__], names, seen)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
