"""From a command's options to the settings of a run, and what a run needs of its machine."""

import argparse
import atexit
import importlib.util
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from specrun.model.options import chosen_level
from specrun.model.settings import Settings
from specrun.model.target import Mode, Target, parse_target
from specrun.pool.messages import CannotRun

# Behind the interpreter, the compiler for this GPU says whether a kernel compiles.
CONFIRMING_COMPILER = Target(Mode.COMPILE, "cuda", "sm_90")
NO_GPU = "--spec-target gpu: no GPU was found{why}; --spec-target interpreter runs without one"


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
