"""What a run asks of every process that takes part in it."""

from dataclasses import dataclass
from pathlib import Path

from specrun.model.checks import Level
from specrun.model.target import Target


@dataclass(frozen=True)
class Settings:
    work_folder: Path
    target: Target | None = None  # None: the GPU, else the interpreter
    seed: int = 0
    level: Level = Level.STANDARD
    jobs: int | None = None  # processes that may be busy at once; None: by cores and memory
    runners: int | None = None  # cases side by side; None: by the target and the number of cases
    first_gpu: int = 0  # tells the workers of one xdist run apart
    # These two are for `specrun grade`.
    candidate: Path | None = None  # the file that supplies the code under test
    memory: int | None = None  # bytes that it may add to its process
