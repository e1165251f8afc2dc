"""Which kernels some code launches, so that a reference can be told from the code under test."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

Listener = Callable[[Any, Sequence[object], Mapping[str, object]], None]

_recordings: list[set[str]] = []  # global, because backward passes run in other threads
_listeners: list[Listener] = []


@contextmanager
def recording() -> Iterator[set[str]]:
    _recordings.append(launched := set[str]())
    try:
        yield launched
    finally:
        _recordings.pop()


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """The listener sees each launch as it is: the kernel, and its positional and named arguments."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def note(kernel: Any, args: Sequence[object], kwargs: Mapping[str, object]) -> None:
    """Dtypes are left out, since a reference gets wider ones."""
    for listener in _listeners:
        listener(kernel, args, kwargs)
    if _recordings:
        arguments = (*args, *kwargs.values())
        forms = [each if isinstance(each, int | float | str) else getattr(each, "shape", None) for each in arguments]
        _recordings[-1].add(f"{kernel.fn.__qualname__}{forms}")
