"""Tells a tally of each launch's constexprs, grid and constants, and of the interpreter's accesses."""

import inspect
from collections.abc import Callable, Iterator
from functools import cache, partial
from types import FunctionType
from typing import Any

import triton.language as tl
from triton.runtime import jit

from specrun.backends.workload import tallies, whole_numbers
from specrun.backends.wrapping import wrap_while

_wrap = partial(wrap_while, lambda: tallies)


@cache
def install(interprets: bool) -> None:
    if not interprets:
        _wrap(jit.JITFunction, "run", _run)
        return
    from triton.runtime import interpreter

    _wrap(interpreter.InterpretedFunction, "run", _run)
    for access in ("create_masked_load", "create_masked_store", "create_atomic_rmw", "create_atomic_cas"):
        _wrap(interpreter.InterpreterBuilder, access, _access)


def _access(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    tallies[-1].accesses += 1
    return original(*args, **kwargs)


def _run(original: Callable[..., Any], kernel: Any, /, *args: Any, grid: Any, **kwargs: Any) -> Any:
    parameters = inspect.signature(kernel.fn).parameters
    given = dict(zip(parameters, args, strict=False)) | kwargs
    arguments = {name: given.get(name, parameter.default) for name, parameter in parameters.items()}
    constexprs = {
        name: _plain(value)
        for name, value in arguments.items()
        if "constexpr" in str(parameters[name].annotation) or isinstance(value, tl.constexpr)
    }
    tally = tallies[-1]
    tally.blocks.update(whole_numbers(getattr(value, "block_shape", None) for value in arguments.values()))
    tally.constants.update(whole_numbers(_constants(kernel.fn, set())))
    try:
        # Asked here, since a launch that only compiles never asks.
        lengths = list(map(int, grid(arguments) if callable(grid) else grid))
    except Exception:  # a faulty grid is for the launch itself to report
        lengths = []
    tally.add_launch(kernel.fn.__qualname__, constexprs, lengths)
    return original(kernel, *args, grid=grid, **kwargs)


def _plain(value: object) -> object:
    return value.value if isinstance(value, tl.constexpr) else value


def _constants(function: FunctionType, seen: set[FunctionType]) -> Iterator[object]:
    """The literals and global constants of a kernel, and of the helpers that it calls."""
    seen.add(function)
    yield from function.__code__.co_consts
    for name in function.__code__.co_names:
        value = function.__globals__.get(name)
        if isinstance(value, jit.KernelInterface):
            helper = getattr(value, "fn", None)
            if isinstance(helper, FunctionType) and helper not in seen:
                yield from _constants(helper, seen)
        else:
            yield _plain(value)
