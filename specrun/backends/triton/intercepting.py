"""Shows observers each launch that a test suite makes, as the test wrote it, and leaves the launch itself as it is.

An autotuner's timing runs are part of its launch here, and no launches of their own.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime.autotuner import Autotuner, Heuristics
from triton.runtime.interpreter import InterpretedFunction, TensorHandle
from triton.runtime.jit import JITFunction

from specrun.backends.launch import Launch, Observer, shown
from specrun.backends.triton import bounds, hooks, inductor
from specrun.backends.triton.state import state
from specrun.backends.wrapping import hidden_from_dynamo

_observers: list[Observer] = []
_turn = threading.RLock()  # an observer may change what all threads share, so launches go one at a time
_launching: int | None = None  # the thread whose turn it is


def _forget_other_threads() -> None:
    """A fork has none of them, so one that was launching would never give up its turn."""
    global _turn, _launching
    if _launching != threading.get_ident():
        _turn, _launching = threading.RLock(), None


os.register_at_fork(after_in_child=_forget_other_threads)


@contextmanager
def intercepting(observer: Observer) -> Iterator[None]:
    _observers.append(observer)
    try:
        with hooks.active(hooks.SUITE):
            yield
    finally:
        _observers.remove(observer)


def run(original: Callable[..., Any], kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    innermost = kernel
    while isinstance(innermost, Autotuner | Heuristics):
        innermost = innermost.fn
    # A library's own decorator may do anything with the arguments, so a launch is taken from beneath it.
    if (
        kwargs.get("warmup", True)
        or "grid" not in kwargs
        or not isinstance(innermost, JITFunction | InterpretedFunction)
    ):
        return original(kernel, *args, **kwargs)
    named = {name: value for name, value in kwargs.items() if name not in ("grid", "warmup")}
    is_interpreted = isinstance(innermost, InterpretedFunction)
    with _announced(launch := Launch(kernel, kwargs["grid"], args, named, is_interpreted=is_interpreted)):
        return None if launch.left_out else original(kernel, *args, **kwargs)


def handle(original: Callable[..., Any], kernel: Any, grid: Any) -> Any:
    launcher = original(kernel, grid)

    def launch(*args: Any, stream: Any = None) -> Any:
        with _announced(announced := Launch(kernel, grid, args, {})):
            return None if announced.left_out else launcher(*args, stream=stream)

    # One that was made from IR has no parameters to name.
    return hidden_from_dynamo(launch) if hasattr(kernel.src, "fn") else launcher


def run_by_inductor(original: Callable[..., Any], tuner: Any, /, *args: Any, stream: Any, **kwargs: Any) -> Any:
    """Inductor makes the launch itself, unless an observer has put up a fence, which its launcher would pass by."""
    if state.in_case or not inductor.is_the_programs(tuner, kwargs):  # a case has checks of its own
        return original(tuner, *args, stream=stream, **kwargs)
    first, *others = inductor.launches_of(tuner, args)
    is_fenced = False
    for other in others:  # it is about to time these
        with _announced(other):
            is_fenced |= bounds.current is not None
    with _announced(first):
        if first.left_out:
            return None
        if (is_fenced or bounds.current is not None) and not first.out_of_reach:
            return inductor.make(first, stream)
        return original(tuner, *args, stream=stream, **kwargs)


def index_scalars(original: Callable[..., None], tensor: Any, scope: Any) -> None:
    """Triton 3.6 makes an integer of an array of one element, which NumPy 2.4 refuses."""
    original(tensor, scope)
    scope.set_attr(tensor, "__index__", lambda scalar: int(scalar.handle.data.item()))


def convert_argument(original: Callable[[Any], Any], value: Any) -> Any:
    """Before 3.8, Triton stumbles over a bool."""
    return tl.tensor(TensorHandle(np.array([value]), tl.int1), tl.int1) if isinstance(value, bool) else original(value)


def launch_nothing(kernel: Any, grid: Any) -> Callable[..., None]:
    return lambda *args, **kwargs: None


@contextmanager
def _announced(launch: Launch) -> Iterator[None]:
    global _launching
    with _turn:
        outer, _launching = _launching, threading.get_ident()
        try:
            with shown(launch, () if outer or state.in_case else _observers):  # a case has checks of its own
                yield
        finally:
            _launching = outer
