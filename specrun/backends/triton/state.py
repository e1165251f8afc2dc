"""What the wrappers around Triton's classes share. It is global because backward passes run in other threads."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

from specrun.backends.protocol import Launches
from specrun.backends.wrapping import wrap_while


@dataclass
class State:
    in_case: bool = False  # outside a case Triton is as it was, for other tests in the same process
    launches: Launches | None = None  # set while the code under test runs
    offline: bool = False  # there is no device, so a launch only compiles
    borrowed: dict[int, tuple[object, dict[str, Any]]] = field(default_factory=dict)  # with their attributes
    met_in_case: dict[int, Any] = field(default_factory=dict)
    met_in_run: dict[int, Any] = field(default_factory=dict)


state = State()


def first_meeting(met: dict[int, Any], thing: object) -> bool:
    """By identity; the thing is kept, so that its id is not reused."""
    is_new = id(thing) not in met
    met[id(thing)] = thing
    return is_new


def borrow(thing: object) -> bool:
    """A library's kernel or tuner outlives the case, and gets its attributes back. True the first time in a case."""
    is_new = id(thing) not in state.borrowed
    if is_new:
        state.borrowed[id(thing)] = thing, dict(vars(thing))
    return is_new


def give_back() -> None:
    while state.borrowed:
        _, (thing, attributes) = state.borrowed.popitem()
        vars(thing).clear()
        vars(thing).update(attributes)


wrap = partial(wrap_while, lambda: state.in_case)
