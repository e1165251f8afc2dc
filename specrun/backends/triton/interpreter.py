"""Sees every interpreted launch."""

from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import triton.language as tl
from triton import knobs
from triton.runtime import interpreter
from triton.runtime.jit import _normalize_ty

from specrun.backends import launch_log
from specrun.backends.triton import addresses, interpreter_limits, uninterpreted
from specrun.backends.triton.state import state, wrap

_SCALARS = {"fp16": np.float16, "fp32": np.float32, "fp64": np.float64} | {
    f"{letter}{bits}": np.dtype(f"{letter}{bits // 8}").type for letter in "iu" for bits in (8, 16, 32, 64)
}
KEPT_TREES = 256
_transformed: dict[tuple[str, int], Any] = {}


def install() -> None:
    wrap(interpreter.InterpretedFunction, "run", _run)
    wrap(interpreter.FunctionRewriter, "_transform_ast", _transform_once)
    wrap(interpreter.InterpreterBuilder, "binary_op", _comparisons_give_booleans)
    addresses.install()
    interpreter_limits.install()
    uninterpreted.install()
    _redirect_language_for_good()


def _run(original: Callable[..., Any], function: Any, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
    launch_log.note(function, args, kwargs)
    if state.launches and not warmup:
        state.launches.count += 1
    debug = kwargs.get("debug", function.kwargs.get("debug")) or knobs.runtime.debug
    # The checks for integer overflow take half of the time, and only a debug build has them.
    builder = interpreter.interpreter_builder
    builder.options = replace(builder.options, sanitize_overflow=bool(debug))
    args, kwargs = _typed_as_compiled(function, args, kwargs)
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
    return handle.data.item() if isinstance(handle, interpreter.TensorHandle) and not handle.dtype.is_ptr() else value


def _typed_as_compiled(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """The interpreter leaves a float argument a Python float, and ignores an annotation such as `tl.int64`."""
    kinds = {name: _normalize_ty(kind) for name, kind in function.fn.__annotations__.items()}

    def typed(value: Any, kind: str | None) -> Any:
        if kind == "constexpr" or isinstance(value, bool) or not isinstance(value, int | float):
            return value
        kind = kind if kind in _SCALARS else "fp32" if isinstance(value, float) else None
        if kind is None:
            return value
        dtype = tl.str_to_ty(kind, None)
        return tl.tensor(interpreter.TensorHandle(np.array([value]).astype(_SCALARS[kind]), dtype), dtype)

    positional = [typed(value, kinds.get(name)) for value, name in zip(args, function.arg_names, strict=False)]
    named = {name: typed(value, kinds.get(name)) for name, value in kwargs.items() if name in function.arg_names}
    return (*positional, *args[len(positional) :]), kwargs | named


def _redirect_language_for_good() -> None:
    """Triton redirects the whole language at every launch and every call of a helper, which takes milliseconds.

    Done before any of the user's code is imported, it also reaches builtins that are imported under another name.
    """
    interpreter._patch_lang(SimpleNamespace(__globals__={"tl": tl, "core": tl.core}))
    wrap(interpreter, "_patch_lang", lambda original, function: SimpleNamespace(restore=lambda: None))


def _transform_once(original: Callable[..., Any], rewriter: Any, source: str) -> Any:
    key = (source, rewriter.def_file_lineno)
    if key not in _transformed:
        if len(_transformed) >= KEPT_TREES:
            _transformed.clear()
        _transformed[key] = original(rewriter, source)
    return _transformed[key]


def _comparisons_give_booleans(original: Callable[..., Any], *args: Any) -> Any:
    """Triton types a comparison like its operands, so a scalar one stops being a mask once it is broadcast."""
    result = original(*args)
    if result.data.dtype == np.bool_:
        result.dtype = tl.int1
    return result
