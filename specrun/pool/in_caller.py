"""Checks a function in the process that called `specrun.check`, which a closure or a notebook's cell cannot leave."""

import os
import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from pathlib import Path

import torch
import triton

from specrun.backends import switches
from specrun.backends.triton import TritonBackend, settings  # noqa: F401  (importing the settings has them kept)
from specrun.backends.triton.state import state
from specrun.backends.wrapping import patches_lifted_afterwards
from specrun.model.outcome import Outcome
from specrun.model.settings import Settings
from specrun.model.target import GPU, INTERPRETER, Mode, Target, parse_target
from specrun.pool import tasks
from specrun.subjects.context import Context
from specrun.subjects.function.front import run_function
from specrun.subjects.function.job import Job
from specrun.util.capture import Capture


def function_outcome(job: Job, keep_error: Callable[[BaseException], None]) -> Outcome:
    if state.in_case:
        raise RuntimeError("specrun.check cannot be called from code that specrun is checking")
    mode = _mode(job)
    with (
        torch.cuda.device(job.inputs.device) if mode is Mode.GPU else nullcontext(),
        tempfile.TemporaryDirectory(prefix="specrun-", ignore_cleanup_errors=True) as folder,
        patches_lifted_afterwards(f"functions on {mode}"),
        switches.kept(),
    ):
        target, asked = _enter(mode), Settings(Path(folder), level=job.level)
        gpu = torch.cuda.current_device() if mode is Mode.GPU else 0
        return run_function(
            job, Context(target, target, asked, Capture(), keep_error=keep_error, gpu=gpu), _backend(mode)
        )


def _mode(job: Job) -> Mode:
    """The tensors say where the function is meant to run."""
    is_for_a_gpu = job.inputs.device is not None or (not job.inputs.has_tensors and torch.cuda.is_available())
    return Mode.GPU if is_for_a_gpu and parse_target("auto") is not INTERPRETER else Mode.INTERPRETER


def _enter(mode: Mode) -> Target:
    if mode is Mode.GPU:
        return tasks.enter(GPU)
    # Whenever Triton was imported: the backend interprets also what was made for the compiler.
    os.environ["TRITON_INTERPRET"] = "1"
    return replace(INTERPRETER, triton=triton.__version__, torch=str(torch.__version__))


@cache
def _backend(mode: Mode) -> TritonBackend:
    """A backend patches Triton for one mode, and one process may check functions in both."""
    return TritonBackend()
