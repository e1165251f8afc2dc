"""What a process that runs or compiles cases knows of its surroundings."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from specrun.model.case import Case
from specrun.model.change import Change
from specrun.model.outcome import Outcome
from specrun.model.settings import Settings
from specrun.model.target import Mode, Target
from specrun.util.capture import Capture

Tool = Callable[[Case, "Context"], Outcome]  # it must pickle


class HelpWanted(NamedTuple):
    """A child asks that so many idle ones run this tool on its case."""

    case: Case
    tool: Tool
    helpers: int
    folder: Path  # where they meet; it is removed when the case ends, in whatever way


@dataclass(frozen=True)
class Context:
    target: Target  # the run's, as conditions see it
    runs_on: Target  # what this process runs kernels on, or compiles them for
    settings: Settings
    capture: Capture
    announce: Callable[[Change], None] = lambda change: None  # lets a crash or a deadline name its run
    keep_error: Callable[[BaseException], None] = lambda error: None  # for a debugger
    await_device: Callable[[], None] = lambda: None  # waits for the GPU in a way that a deadline can end
    call_helpers: Callable[[HelpWanted], None] | None = None  # only in a child of the pool
    gpu: int = 0  # a child sees its own GPU first
    threads: int | None = None  # torch's, for a case with large tensors; None: as they are

    @property
    def lock_file(self) -> str:
        return str(self.settings.work_folder / "compile.lock")

    @property
    def device(self) -> Any:
        import torch

        return torch.device("cuda", self.gpu) if self.runs_on.mode is Mode.GPU else torch.device("cpu")
