"""Sees every interpreted launch."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import triton.language as tl
from triton import knobs
from triton.runtime import interpreter

from specrun.backends.triton import addresses, interpreter_limits
from specrun.backends.triton.state import state, wrap

_patched: set[int] = set()  # the modules for whose functions this launch has redirected the language


def install() -> None:
    wrap(interpreter.InterpretedFunction, "run", _run)
    wrap(interpreter, "_patch_lang", _patch_language_once)
    wrap(interpreter.InterpreterBuilder, "binary_op", _comparisons_give_booleans)
    addresses.install()
    interpreter_limits.install()


def _run(original: Callable[..., Any], function: Any, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
    if state.launches and not warmup:
        state.launches.count += 1
    debug = kwargs.get("debug", function.kwargs.get("debug")) or knobs.runtime.debug
    _patched.clear()
    # The checks for integer overflow take half of the time, and only a debug build has them.
    builder = interpreter.interpreter_builder
    builder.options = replace(builder.options, sanitize_overflow=bool(debug))
    # A GPU is silent about overflow and division by zero, and masked lanes are full of both.
    with np.errstate(all="ignore"), addresses.watched((args, kwargs)), interpreter_limits.asserting(bool(debug)):
        return original(function, *args, grid=_plain_grid(grid), warmup=warmup, **kwargs)


def _plain_grid(grid: Any) -> Any:
    """The interpreter takes only a tuple, and shows a grid function its own tensors where a GPU shows integers."""
    if not callable(grid):
        return tuple(grid)
    return lambda arguments: tuple(grid({name: _plain(value) for name, value in arguments.items()}))


def _plain(value: Any) -> Any:
    handle = getattr(value, "handle", None)
    return handle.data.item() if isinstance(handle, interpreter.TensorHandle) and handle.dtype.is_int() else value


def _patch_language_once(original: Callable[[Any], Any], function: Any) -> Any:
    """Triton redirects the whole language again at every call of a jitted helper, which takes milliseconds."""
    if id(function.__globals__) in _patched:
        return None
    _patched.add(id(function.__globals__))
    return original(function)


def _comparisons_give_booleans(original: Callable[..., Any], *args: Any) -> Any:
    """Triton types a comparison like its operands, so a scalar one stops being a mask once it is broadcast."""
    result = original(*args)
    if result.data.dtype == np.bool_:
        result.dtype = tl.int1
    return result
