"""Checks a function in the process that called `specrun.check`, which a closure or a notebook's cell cannot leave."""

import os
import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
import triton

from specrun.backends import switches
from specrun.backends.triton import TritonBackend, settings, startup  # noqa: F401  (importing the settings has them kept)
from specrun.backends.triton.recompiling import leave_the_interpreter
from specrun.backends.triton.state import state
from specrun.conditions.rules import unconfirmed
from specrun.model.outcome import Outcome, Verdict
from specrun.model.settings import Settings
from specrun.model.target import GPU, INTERPRETER, Mode, Target, parse_target
from specrun.pool import tasks
from specrun.pool.messages import CannotRun
from specrun.pool.runner import needs_confirming
from specrun.pool.settings import (
    CONFIRMING_COMPILER,
    require_no_gpu_is_missed,
    torch_is_built_for,
    why_torch_has_no_gpu,
)
from specrun.subjects.context import Context
from specrun.subjects.function.deadline import await_device
from specrun.subjects.function.front import Judging, confirm_function, run_function
from specrun.subjects.function.job import FunctionJob
from specrun.util.capture import Capture
from specrun.util.forking import in_a_fork

_BACKEND = TritonBackend()


def function_outcome(
    job: FunctionJob,
    keep_error: Callable[[BaseException], None],
    judging: Judging | None = None,
    *,
    asks_the_compiler: bool = True,
) -> Outcome:
    if state.in_case:
        raise RuntimeError("specrun.check cannot be called from code that specrun is checking")
    mode = _mode(job)
    outcome = _run(job, mode, keep_error, judging)
    if mode is Mode.GPU or not asks_the_compiler or not needs_confirming(outcome):
        return outcome
    startup.import_compiler()  # once, and not in each fork
    with tempfile.TemporaryDirectory(prefix="specrun-", ignore_cleanup_errors=True) as folder:  # the fork may die
        confirmed = in_a_fork(partial(_confirm, job, outcome, Path(folder)), job.timeout)
    if confirmed is None or confirmed.verdict is Verdict.TIMEOUT:
        return unconfirmed(outcome, job.outline(), "without a run of its kernels, the call crashed or did not end")
    return confirmed


def _confirm(job: FunctionJob, interpreted: Outcome, folder: Path) -> Outcome:
    """The interpreter accepts kernels that the compiler refuses."""
    assert interpreted.target
    torch.set_num_threads(1)  # a fork has none of the threads that torch's pool would wait for
    leave_the_interpreter()
    compiler = replace(CONFIRMING_COMPILER, triton=interpreted.target.triton, torch=interpreted.target.torch)
    context = Context(interpreted.target, compiler, Settings(folder, level=job.level), Capture())
    return confirm_function(job, context, _BACKEND, interpreted)


def _run(job: FunctionJob, mode: Mode, keep_error: Callable[[BaseException], None], judging: Judging | None) -> Outcome:
    with (
        torch.cuda.device(job.inputs.device) if mode is Mode.GPU else nullcontext(),
        tempfile.TemporaryDirectory(prefix="specrun-", ignore_cleanup_errors=True) as folder,
        switches.kept(),
    ):
        target, asked = _enter(mode), Settings(Path(folder), level=job.level)
        gpu = torch.cuda.current_device() if mode is Mode.GPU else 0
        context = Context(target, target, asked, Capture(), keep_error=keep_error, gpu=gpu)
        if mode is Mode.GPU:
            context = replace(context, await_device=await_device)
        return run_function(job, context, _BACKEND, judging)


def _mode(job: FunctionJob) -> Mode:
    """The tensors say where the function is meant to run."""
    if parse_target("auto") is INTERPRETER:
        return Mode.INTERPRETER
    if not torch.cuda.is_available():  # so a test that takes the GPU if there is one has made its tensors on the host
        try:
            require_no_gpu_is_missed(None, torch_is_built_for(), why_torch_has_no_gpu)
        except CannotRun as error:
            raise RuntimeError(str(error)) from None
        return Mode.INTERPRETER
    return Mode.GPU if job.inputs.device is not None or not job.inputs.has_tensors else Mode.INTERPRETER


def _enter(mode: Mode) -> Target:
    if mode is Mode.GPU:
        return tasks.enter(GPU)
    # Whenever Triton was imported: the backend interprets also what was made for the compiler.
    os.environ["TRITON_INTERPRET"] = "1"
    return replace(INTERPRETER, triton=triton.__version__, torch=str(torch.__version__))
