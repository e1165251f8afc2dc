"""What the wrappers around Triton's classes share. It is global because backward passes run in other threads."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from specrun.backends.protocol import Launches


@dataclass
class State:
    in_case: bool = False  # outside a case Triton is as it was, for other tests in the same process
    launches: Launches | None = None  # set while the code under test runs
    offline: bool = False  # there is no device, so a launch only compiles
    met_in_case: dict[int, Any] = field(default_factory=dict)
    met_in_run: dict[int, Any] = field(default_factory=dict)


state = State()


def first_meeting(met: dict[int, Any], thing: object) -> bool:
    """By identity; the thing is kept, so that its id is not reused."""
    is_new = id(thing) not in met
    met[id(thing)] = thing
    return is_new


def wrap(owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    """Replaces a function or method by `wrapper`, which gets the original as its first argument."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs) if state.in_case else original(*args, **kwargs)

    setattr(owner, name, wrapped)
