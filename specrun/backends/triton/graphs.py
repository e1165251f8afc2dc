"""Puts work off until the CUDA graph that is being captured has run. Before that its tensors hold no values."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

_of_this_capture: list[Callable[[], None]] = []  # torch allows one capture at a time
_waiting: WeakKeyDictionary[Any, list[Callable[[], None]]] = WeakKeyDictionary()
# The work holds tensors that each replay writes, so their memory must not go to another while the graph lives.
_done: WeakKeyDictionary[Any, list[Callable[[], None]]] = WeakKeyDictionary()


def after_first_replay(work: Callable[[], None]) -> None:
    _of_this_capture.append(work)


def end_capture(original: Callable[..., Any], graph: Any, /, *args: Any, **kwargs: Any) -> Any:
    _waiting[graph] = list(_of_this_capture)
    _of_this_capture.clear()
    return original(graph, *args, **kwargs)


def replay(original: Callable[..., Any], graph: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = original(graph, *args, **kwargs)
    if graph in _waiting:
        _done[graph] = _waiting.pop(graph)
        for work in _done[graph]:
            work()
    return result
