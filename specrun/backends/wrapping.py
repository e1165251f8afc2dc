"""Stands in for a library's functions and methods, which have no hook for what a backend must see."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

_ABSENT = object()


@dataclass
class _Patch:
    owner: object
    name: str
    other: object  # the value that is not in place now

    def swap(self) -> None:
        value, self.other = self.other, vars(self.owner).get(self.name, _ABSENT)
        if value is _ABSENT:
            delattr(self.owner, self.name)
        else:
            setattr(self.owner, self.name, value)


_patches: list[_Patch] = []
_lifted: dict[str, list[_Patch]] = defaultdict(list)


def patch(owner: object, name: str, value: object) -> None:
    """Like `setattr`, but `patches_lifted_afterwards` can take it back."""
    _patches.append(_Patch(owner, name, value))
    _patches[-1].swap()


def wrap_while(active: Callable[[], object], owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    """While `active()` holds, `wrapper` is called instead, with the original as its first argument."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs) if active() else original(*args, **kwargs)

    patch(owner, name, wrapped)


@contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """Apart from the patches, so it stays while they are lifted."""
    change = _Patch(owner, name, value)
    change.swap()
    try:
        yield
    finally:
        change.swap()


@contextmanager
def patches_lifted_afterwards(group: str = "cases") -> Iterator[None]:
    """Surrounds each case in a process that also runs the user's other tests. Each group has patches of its own."""
    _swap_all(_lifted[group], _patches)
    try:
        yield
    finally:
        _swap_all(_patches, _lifted[group])


def hidden_from_dynamo(function: Callable[..., Any]) -> Callable[..., Any]:
    """After a graph break, `torch.compile` would go on to compile a stand-in and all that it calls."""
    import torch

    frames: Any = torch._C._dynamo.eval_frame
    skipped = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.SKIP)
    frames.set_code_exec_strategy(function.__code__, skipped)
    return function


def _swap_all(source: list[_Patch], to: list[_Patch]) -> None:
    while source:  # last first, since one patch may lie on another
        to.append(source.pop())
        to[-1].swap()
