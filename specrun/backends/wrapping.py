"""Stands in for a library's functions and methods, which have no hook for what a backend must see."""

import functools
from collections.abc import Callable
from typing import Any


def wrap_while(active: Callable[[], object], owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    """While `active()` holds, `wrapper` is called instead, with the original as its first argument."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs) if active() else original(*args, **kwargs)

    setattr(owner, name, wrapped)
