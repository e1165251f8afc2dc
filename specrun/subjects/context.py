"""What a process that runs or compiles cases knows of its surroundings."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from specrun.model.target import Mode, Target
from specrun.util.capture import Capture


@dataclass(frozen=True)
class Context:
    target: Target  # the run's, as conditions see it
    runs_on: Target  # what this process runs kernels on, or compiles them for
    work_folder: Path
    seed: int
    capture: Capture
    announce: Callable[[str], None] = lambda config: None
    keep_error: Callable[[BaseException], None] = lambda error: None  # for a debugger

    @property
    def lock_file(self) -> str:
        return str(self.work_folder / "compile.lock")

    @property
    def device(self) -> Any:
        import torch

        return torch.device("cuda", 0) if self.runs_on.mode is Mode.GPU else torch.device("cpu")
