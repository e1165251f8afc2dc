"""From a command's options to the settings of a run, and what a run needs of its machine."""

import argparse
import atexit
import importlib.util
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from specrun.model.options import chosen_level
from specrun.model.settings import Settings
from specrun.model.target import Mode, Target, parse_target
from specrun.pool import hardware
from specrun.pool.messages import CannotRun

# Behind the interpreter, the compiler for this GPU says whether a kernel compiles.
CONFIRMING_COMPILER = Target(Mode.COMPILE, "cuda", "sm_90")


def settings_from(options: argparse.Namespace, root: Path, configured_level: str) -> Settings:
    """Raises `ValueError` for a mistake in the setting `specrun_level`."""
    level = chosen_level(options, configured_level)
    jobs, runners = getattr(options, "spec_jobs", None), getattr(options, "spec_runners", None)
    return Settings(work_folder(root), parse_target(options.spec_target), options.spec_seed, level, jobs, runners)


def require_extra() -> None:
    if missing := [name for name in ("torch", "triton", "numpy") if importlib.util.find_spec(name) is None]:
        raise CannotRun(
            f"running specs needs {', '.join(missing)}, which specrun leaves to you to install: "
            f"pip install {' '.join(missing)} (the extra specrun[triton])"
        )


def require_no_gpu_is_missed(asked: Target | None, built_for: str, torchs_reason: Callable[[], str]) -> None:
    """Where torch finds no GPU. A run that was meant for one must not pass in the interpreter."""
    expected = "" if asked else hardware.why_a_gpu_is_expected(built_for)
    if not asked and not expected:
        return
    what = f"{expected}, but torch cannot use one" if expected else "--spec-target gpu: no GPU was found"
    why = torchs_reason() if built_for else "this torch is built for the CPU alone"
    way_out = "--spec-target interpreter" if asked else "TRITON_INTERPRET=1"  # which holds for `specrun.check` too
    raise CannotRun(f"{what} ({why}); {way_out} runs without one")


def why_torch_has_no_gpu() -> str:
    """It starts the driver, after which this process must not fork."""
    import torch

    try:
        torch.cuda.init()  # type: ignore[no-untyped-call]
    except Exception as error:
        return " ".join(str(error).split()).rstrip(".")
    return "torch finds none"


def torch_is_built_for() -> str:
    import torch

    return "hip" if torch.version.hip else "cuda" if torch.version.cuda else ""


def work_folder(root: Path) -> Path:
    """For rendered kernels: `.specrun` in the root, else in the working directory, else one for this run only."""
    for parent in (root, Path.cwd()):
        if {"site-packages", "dist-packages"}.isdisjoint(parent.parts):  # the root of installed, built-in specs
            with suppress(OSError):
                (parent / ".specrun").mkdir(exist_ok=True)
                (parent / ".specrun" / ".gitignore").write_text("*\n")
                return parent / ".specrun"
    folder = tempfile.mkdtemp(prefix="specrun-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
