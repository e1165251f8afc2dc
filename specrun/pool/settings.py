"""What a run asks of the pool."""

import importlib.util
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from specrun.model.target import Mode, Target, compile_only
from specrun.pool.messages import CannotRun

GPU = Target(Mode.GPU, "cuda")
INTERPRETER = Target(Mode.INTERPRETER, "interpreter")
# Behind the interpreter, the compiler for this GPU says whether a kernel compiles.
CONFIRMING_COMPILER = Target(Mode.COMPILE, "cuda", "sm_90")
NO_GPU = "--spec-target gpu: no GPU was found{why}; --spec-target interpreter runs without one"


@dataclass(frozen=True)
class Settings:
    work_folder: Path
    target: Target | None = None  # None: the GPU, else the interpreter
    seed: int = 0
    jobs: int | None = None  # processes that may be busy at once; None: by cores and memory
    runners: int | None = None  # cases side by side; None: by the target and the number of cases
    first_gpu: int = 0  # tells the workers of one xdist run apart


def parse_target(text: str) -> Target | None:
    named = {"auto": None, "gpu": GPU, "interpreter": INTERPRETER}
    if text == "auto" and os.environ.get("TRITON_INTERPRET", "").lower() in ("1", "true", "on", "yes", "y"):
        return INTERPRETER
    if text not in named and not compile_only(text):
        raise ValueError(f"'{text}' is not a target: use auto, gpu, interpreter, or one like cuda:90 or hip:gfx942")
    return named[text] if text in named else compile_only(text)


def require_extra() -> None:
    if missing := [name for name in ("torch", "triton", "numpy") if importlib.util.find_spec(name) is None]:
        raise CannotRun(
            f"running specs needs {', '.join(missing)}, which specrun leaves to you to install: "
            f"pip install {' '.join(missing)} (the extra specrun[triton])"
        )


def work_folder(root: Path) -> Path:
    """`.specrun` under the root, where rendered kernels are kept; a temporary folder if that cannot be written."""
    folder = root / ".specrun"
    try:
        if "site-packages" in root.parts:
            raise PermissionError
        folder.mkdir(exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
    except OSError:
        return Path(tempfile.mkdtemp(prefix="specrun-"))
    return folder
