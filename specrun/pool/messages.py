"""What the caller's process, the fork servers and the children say to each other."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from specrun.model.case import Case
from specrun.model.outcome import Outcome
from specrun.model.settings import Settings
from specrun.model.target import Target
from specrun.subjects.context import Tool


class CannotRun(Exception):
    """No case can run; the text says why, and what to do."""


class Task(Enum):
    RUN = "run"
    CONFIRM = "confirm"  # the compiler's word on a case of a run in the interpreter
    LOCATE = "locate"  # the access behind a device fault
    COMPILE_AHEAD = "compile ahead"
    COMPILE_WITHOUT_TORCH = "compile without torch"
    COMPILE_SELF_TEST = "compile the self-test"  # it takes any case


class Request(NamedTuple):
    task: Task
    case: Case
    earlier: Outcome | None = None  # the interpreter's to confirm, or the one with the fault to locate
    tool: Tool | None = None  # runs in place of the task


@dataclass(frozen=True)
class Briefing:
    """A child's first message. It answers with the full description of what it runs on, or with `CannotRun`."""

    runs_on: Target
    settings: Settings
    environment: Mapping[str, str]
    path: tuple[str, ...]
    folder: str
    target: Target | None = None  # the run's, where that is not `runs_on`
    threads: int = 1
    in_background: bool = False
