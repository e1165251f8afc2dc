"""Adds to Triton's cache key what it leaves out, so that no case runs another case's binary.

Triton's key omits plain globals: kernels that differ only in `op = tl.exp` and `op = tl.log` share a binary.
It omits the body of a `@core.builtin` and some knobs, and spells the constants `1` and `"1"` alike.
"""

import hashlib
import inspect
import linecache
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import CodeType, ModuleType
from typing import Any

from triton import knobs
from triton.runtime.jit import JITCallable

_KNOBS = [
    (group, name, knob.key)
    for group in (knobs.compilation, knobs.language, knobs.nvidia, knobs.amd)
    for name, knob in group.knob_descriptors.items()
    if name not in ("dump_ir", "override", "always_compile")  # which find each other's files by the source's hash
]
_LIBRARIES = sys.stdlib_module_names | {"triton", "torch", "numpy"}
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


def source_hash(original: Callable[[Any], str], source: Any) -> str:
    constants = [value for _, value in sorted(source.constants.items())]
    parts = [original(source), *_knobs(), *_describe([source.fn, *constants], frozenset(), {})]
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


def digest_of_code(function: Any) -> str:
    """Of a kernel without its decorators: its code, its helpers', and the globals that any of them names."""
    return hashlib.sha256("\0".join(_describe([function], frozenset(), {})).encode()).hexdigest()


def binary_key(original: Callable[..., str], *args: Any, **kwargs: Any) -> str:
    """Triton would keep an overridden binary as the kernel's own."""
    return original(*args, **kwargs) + (knobs.cache.override_dir if knobs.compilation.override else "")


def _knobs() -> Iterator[str]:
    for group, name, variable in _KNOBS:
        if (value := vars(group).get(name, knobs.getenv(variable))) is not None:
            yield f"{name}={value}"


def _describe(value: Any, names: frozenset[str], seen: dict[int, Any]) -> Iterator[str]:
    """`names` are the attributes that the code in hand may read."""
    if isinstance(value, str | int | float | None):
        yield repr(value)
    elif isinstance(value, tuple | list | dict):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _describe(item, names, seen)
    else:
        yield _name(value)
        function = _function_in(value)
        if function and not _is_tritons(function) and id(value) not in seen:
            seen[id(value)] = value
            yield from _describe_function(function, seen)
        elif not callable(value) or isinstance(value, type):
            yield from _describe_attributes(value, names, seen)


def _function_in(value: Any) -> Any:
    """A builtin, or what one calls, runs while the kernel is compiled."""
    if isinstance(value, JITCallable) or type(value).__name__ == "InterpretedFunction":  # whose module needs NumPy
        return value.fn
    function = inspect.unwrap(value) if inspect.isroutine(value) else None
    return function if inspect.isfunction(function) else None


def _name(value: Any) -> str:
    if isinstance(value, ModuleType):
        return value.__name__
    if hasattr(type(value), "__get__") or isinstance(value, type | JITCallable):
        return f"{getattr(value, '__module__', '')}.{getattr(value, '__qualname__', '')}"
    return _ADDRESS.sub("", repr(value))


def _is_tritons(value: Any) -> bool:
    module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    return str(module).partition(".")[0] in _LIBRARIES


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
    # The file may be newer than what was imported from it.
    yield function.__code__.co_code.hex()
    yield repr([each for each in function.__code__.co_consts if isinstance(each, int | float | str)])
    names = frozenset(_names(function.__code__))
    captured = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it is empty
            captured.append(cell.cell_contents)
    reached = {name: function.__globals__[name] for name in sorted(names) if name in function.__globals__}
    yield from _describe([reached, captured, function.__defaults__], names, seen)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
