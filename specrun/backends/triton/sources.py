"""Every case defines its kernels afresh, but what depends on their text alone need be worked out only once."""

import inspect
from collections.abc import Callable
from functools import lru_cache
from types import CodeType
from typing import Any


def exec_cached(code: Any, *names: Any) -> None:
    """For each kernel Triton writes a function that binds its arguments, and hands the text to `exec`."""
    exec(_compiled(code) if isinstance(code, str) else code, *names)


@lru_cache(maxsize=256)
def _compiled(text: str) -> CodeType:
    return compile(text, "<string>", "exec", dont_inherit=True)


def source_lines(original: Callable[[Any], Any], thing: Any) -> Any:
    """A case's module is named by its content, so what was found in it stays true."""
    if not inspect.isfunction(thing) or hasattr(thing, "__wrapped__") or not thing.__module__.startswith("specrun_"):
        return original(thing)
    found = _slot(thing.__code__.co_filename, thing.__code__.co_firstlineno, thing.__name__)
    if not found:
        found.extend(original(thing))
    return list(found[0]), found[1]


@lru_cache(maxsize=256)
def _slot(file: str, line: int, name: str) -> list[Any]:
    return []
