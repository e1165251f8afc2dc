"""What the wrappers around TileLang share. It is global because backward passes run in other threads."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from specrun.backends.protocol import Launches
from specrun.model.target import Target


@dataclass
class State:
    target: Target | None = None  # set during a case; outside one TileLang is as it was
    launches: Launches | None = None  # set while the code under test runs
    met_in_case: dict[int, Any] = field(default_factory=dict)


state = State()


def wrap(owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    """During a case, `wrapper` stands in for a function or method, and gets the original as its first argument."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs) if state.target else original(*args, **kwargs)

    setattr(owner, name, wrapped)
