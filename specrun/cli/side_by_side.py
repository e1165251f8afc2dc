"""Checks many specs on several cores."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from specrun.pool.hardware import cores
from specrun.spec import Spec, load_spec

FILES_PER_PROCESS = 4
MOST_PROCESSES = 8


def check_specs(files: Sequence[Path], template_dirs: Sequence[Path]) -> Iterable[Spec]:
    """In order. Their cases can only be counted: a case cannot leave the process that loaded it."""
    check = partial(_checked, template_dirs=template_dirs)
    processes = min(cores(), MOST_PROCESSES, len(files) // FILES_PER_PROCESS)
    if processes < 2 or sys.platform != "linux":  # elsewhere forking is unsafe
        return map(check, files)
    import multiprocessing  # not at the top: one file, the common case, would pay for it
    from concurrent.futures import ProcessPoolExecutor

    with ProcessPoolExecutor(processes, multiprocessing.get_context("fork")) as pool:
        return list(pool.map(check, files))


def _checked(file: Path, template_dirs: Sequence[Path]) -> Spec:
    spec = load_spec(file, template_dirs)
    counted: Any = range(len(spec.cases))
    return replace(spec, cases=counted)
