"""Sees every interpreted launch, also of a kernel that was made for the compiler before its case began."""

import importlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import triton.language as tl
from triton import knobs
from triton.runtime import interpreter

from specrun.backends.launch import Launch, shown
from specrun.backends.triton import addresses, arguments, interpreter_limits, narrow, scalars
from specrun.backends.triton.dry_launch import Handle, checked_grid
from specrun.backends.triton.narrow.dots import IMPRECISE_STEPS_ON_SM_90
from specrun.backends.triton.operators import with_tritons_operators
from specrun.backends.triton.state import borrow, state
from specrun.backends.triton.trace.interpreted import recorded
from specrun.backends.wrapping import How
from specrun.model.signals import Unsupported

KEPT_TREES = 256
_CHECKS = (addresses.watched, recorded)  # the recorder reads what the address check has seen
_transformed: dict[tuple[str, int], Any] = {}
_numpy_dtypes: dict[str, Any] = {}
rewritten: dict[Any, Any] = {}  # by plain function
_interpreted = lru_cache(maxsize=256)(interpreter.InterpretedFunction)
_NO_CHANGES = SimpleNamespace(restore=lambda: None)


def run(original: Callable[..., Any], function: Any, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
    if warmup:
        return Handle(function, kwargs)
    args, kwargs = arguments.with_stand_ins(args, kwargs)
    with shown(launch := Launch(function, grid, args, kwargs, is_interpreted=True)):
        return Handle(function, kwargs) if launch.left_out else _interpret(original, launch)


def _interpret(original: Callable[..., Any], launch: Launch) -> Any:
    function, args, kwargs = launch.kernel, launch.args, launch.kwargs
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
    with _interpreting(), np.errstate(all="ignore"), shown(launch, _CHECKS), interpreter_limits.asserting(bool(debug)):
        return original(function, *args, grid=_grid(launch), warmup=False, **kwargs)


def run_uncompiled(original: Callable[..., Any], function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if function.is_gluon():
        if state.launches:
            state.launches.count += 1  # so that the compiler still has its say
        raise Unsupported("the interpreter cannot run Gluon")
    interpreted = interpreter.InterpretedFunction(function.fn, debug=function.debug)
    interpreted.pre_run_hooks = function.pre_run_hooks
    return interpreted.run(*args, **kwargs)


def call_uncompiled(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _interpreted(function.fn)(*args, **kwargs)


def as_method(function: Any, owner: object, _: object = None) -> Any:
    return partial(function, owner) if isinstance(owner, tl.tensor) else function


def _grid(launch: Launch) -> Any:
    """The interpreter takes only a tuple, and would show a grid function its own kind of argument, not the caller's."""
    if not callable(launch.grid):
        return checked_grid(launch.grid)
    return lambda _: checked_grid(launch.grid(launch.with_defaults(launch.arguments)))


@contextmanager
def _interpreting() -> Iterator[None]:
    """Triton's own work on the tensors has no need of the pretence that they are on a GPU."""
    state.is_interpreting = True
    try:
        with torch._C.DisableTorchFunction():
            yield
    finally:
        state.is_interpreting = False


def redirected_language() -> list[tuple[object, str, How, Any]]:
    """Triton redirects the whole language at every launch and every call of a helper, which takes milliseconds.

    Done before any of the user's code is imported, it also reaches builtins that are imported under another name.
    """
    importlib.import_module("triton.compiler.code_generator")  # it keeps `min` and `max` as it finds them
    own = set(vars(tl.tensor))
    scope = interpreter._patch_lang(SimpleNamespace(__globals__={"tl": tl, "core": tl.core}))
    try:
        changed = dict.fromkeys((owner, name) for owner, name, _ in scope._changes)
        return [(owner, name, How.INSTEAD, vars(owner)[name]) for owner, name in changed]
    finally:
        scope.restore()
        for name in vars(tl.tensor).keys() - own:  # it has put back an inherited method as the class's own
            delattr(tl.tensor, name)


def already_redirected(function: Any) -> Any:
    return _NO_CHANGES


def transform_once(original: Callable[..., Any], rewriter: Any, source: str) -> Any:
    key = (source, rewriter.def_file_lineno)
    if key not in _transformed:
        if len(_transformed) >= KEPT_TREES:
            _transformed.clear()
        _transformed[key] = with_tritons_operators(scalars.typed_body(original(rewriter, source)))
    return _transformed[key]


def numpy_dtype(original: Callable[[Any], Any], dtype: Any) -> Any:
    if (name := dtype.scalar.name) not in _numpy_dtypes:
        _numpy_dtypes[name] = original(dtype)
    return _numpy_dtypes[name]
