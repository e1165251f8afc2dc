"""Sees every interpreted launch."""

from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import triton.language as tl
from triton import knobs
from triton.runtime import interpreter

from specrun.backends import launch_log
from specrun.backends.triton import addresses, interpreter_limits, narrow, promises, scalars, uninterpreted
from specrun.backends.triton.handles import Handle
from specrun.backends.triton.narrow.dots import IMPRECISE_STEPS_ON_SM_90
from specrun.backends.triton.refusals import checked_grid
from specrun.backends.triton.state import borrow, state, wrap
from specrun.backends.wrapping import patch

KEPT_TREES = 256
_transformed: dict[tuple[str, int], Any] = {}


def install() -> None:
    wrap(interpreter.InterpretedFunction, "run", _run)
    wrap(interpreter.FunctionRewriter, "_transform_ast", _transform_once)
    patch(interpreter.InterpretedFunction, "rewritten_fn", {})
    patch(interpreter, "_get_np_dtype", _remembered(interpreter._get_np_dtype))
    wrap(interpreter.InterpreterBuilder, "binary_op", _comparisons_give_booleans)
    narrow.install()
    addresses.install()
    interpreter_limits.install()
    uninterpreted.install()
    _redirect_language_once()
    promises.install()
    scalars.install()


def _run(original: Callable[..., Any], function: Any, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
    launch_log.note(function, args, kwargs)
    if warmup:
        return Handle(function, kwargs)
    if state.launches:
        state.launches.count += 1
    debug = kwargs.get("debug", function.kwargs.get("debug")) or knobs.runtime.debug
    # The checks for integer overflow take half of the time, and only a debug build has them.
    borrow(builder := interpreter.interpreter_builder)
    builder.options = replace(
        builder.options, sanitize_overflow=bool(debug), max_num_imprecise_acc_default=IMPRECISE_STEPS_ON_SM_90
    )
    narrow.begin_launch(args, kwargs)
    if knobs.compilation.front_end_debugging:  # with it, nothing tells a kernel's exception from a launch's
        knobs.compilation.front_end_debugging = False
    args, kwargs = scalars.typed_arguments(function, args, kwargs)
    # A GPU is silent about overflow and division by zero, and masked lanes are full of both.
    with np.errstate(all="ignore"), addresses.watched((args, kwargs)), interpreter_limits.asserting(bool(debug)):
        return original(function, *args, grid=_plain_grid(grid), warmup=False, **kwargs)


def _plain_grid(grid: Any) -> Any:
    """The interpreter takes only a tuple, and shows a grid function its own tensors where a GPU shows integers."""
    if not callable(grid):
        return checked_grid(grid)
    return lambda arguments: checked_grid(grid({name: _plain(value) for name, value in arguments.items()}))


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_plain, value))
    handle = getattr(value, "handle", None)
    return handle.data.item() if isinstance(handle, interpreter.TensorHandle) and not handle.dtype.is_ptr() else value


def _redirect_language_once() -> None:
    """Triton redirects the whole language at every launch and every call of a helper, which takes milliseconds.

    Done before any of the user's code is imported, it also reaches builtins that are imported under another name.
    """
    wrap(interpreter._LangPatchScope, "set_attr", lambda original, scope, *change: patch(*change))
    interpreter._patch_lang(SimpleNamespace(__globals__={"tl": tl, "core": tl.core}))
    wrap(interpreter, "_patch_lang", lambda original, function: SimpleNamespace(restore=lambda: None))


def _transform_once(original: Callable[..., Any], rewriter: Any, source: str) -> Any:
    key = (source, rewriter.def_file_lineno)
    if key not in _transformed:
        if len(_transformed) >= KEPT_TREES:
            _transformed.clear()
        _transformed[key] = scalars.typed_body(original(rewriter, source))
    return _transformed[key]


def _remembered(in_numpy: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Triton builds its table of dtypes anew for each operation."""
    known: dict[str, Any] = {}

    def look_up(dtype: Any) -> Any:
        if (name := dtype.scalar.name) not in known:
            known[name] = in_numpy(dtype)
        return known[name]

    return look_up


def _comparisons_give_booleans(original: Callable[..., Any], *args: Any) -> Any:
    """Triton types a comparison like its operands, so a scalar one stops being a mask once it is broadcast."""
    result = original(*args)
    if result.data.dtype == np.bool_:
        result.dtype = tl.int1
    return result
