"""What the wrappers around Triton's classes share. It is global because backward passes run in other threads."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from specrun.backends.protocol import Launches

if TYPE_CHECKING:
    from specrun.backends.triton.devices import AbsentGpu
    from specrun.backends.triton.precompiling import CompileQueue


@dataclass
class State:
    in_case: bool = False  # outside a case Triton is as it was, for other tests in the same process
    launches: Launches | None = None  # set while the code under test runs
    offline: bool = False  # there is no device, so a launch only compiles
    absent_gpu: "AbsentGpu | None" = None  # stands in for the device, then and in the interpreter
    is_interpreting: bool = False  # a launch is under way in the interpreter
    queue: "CompileQueue | None" = None  # while it is set, a launch only leaves its kernel there
    ahead: "CompileQueue | None" = None  # that of a run that compiles ahead
    variant: str = ""  # names the text that is compiled in place of the kernels' own, if there is any
    stood_in_for: str = ""  # the latest thing in this case for which, without specrun, it would have needed a GPU
    compilers_at_work: int = 0
    in_jit_launch: bool = False  # as opposed to a launch through a compiled kernel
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


@contextmanager
def in_the_compiler() -> Iterator[None]:
    state.compilers_at_work += 1
    try:
        yield
    finally:
        state.compilers_at_work -= 1


def give_back() -> None:
    while state.borrowed:
        _, (thing, attributes) = state.borrowed.popitem()
        vars(thing).clear()
        vars(thing).update(attributes)


@contextmanager
def set_aside() -> Iterator[None]:
    """Meanwhile the state is that of a case which has just begun."""
    before = dict(vars(state))
    vars(state).update(vars(State(in_case=True, offline=state.offline, absent_gpu=state.absent_gpu)))
    try:
        yield
    finally:
        give_back()
        vars(state).update(before)
