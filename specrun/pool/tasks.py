"""Makes this process one that runs on the GPU, interprets, or compiles. The choice holds for its life."""

import os
import sys
from dataclasses import replace

from specrun.backends import compile_workers
from specrun.model.outcome import Outcome, Verdict
from specrun.model.signals import LostHook
from specrun.model.target import Mode, Target
from specrun.pool.messages import CannotRun, Request, Task
from specrun.subjects.context import Context


def enter(runs_on: Target) -> Target:
    """Returns `runs_on` with its device and versions filled in."""
    interpret = runs_on.mode is Mode.INTERPRETER
    if "triton" in sys.modules and interpret != _interpreting():
        state = "with" if _interpreting() else "without"
        raise CannotRun(f"Triton was imported {state} TRITON_INTERPRET, so this process cannot run on {runs_on.mode}")
    if interpret:
        os.environ["TRITON_INTERPRET"] = "1"
    else:
        os.environ.pop("TRITON_INTERPRET", None)
    import torch
    import triton

    triton.knobs.refresh_knobs()  # some are read only at import, which came before this case's `env`
    runs_on = replace(runs_on, triton=triton.__version__, torch=str(getattr(torch, "__version__", "")))
    return _open_gpu(runs_on) if runs_on.mode is Mode.GPU else runs_on


def _interpreting() -> bool:
    return type(sys.modules["triton"].language.sum).__name__ == "InterpretedFunction"


def _open_gpu(runs_on: Target) -> Target:
    import torch
    import triton

    try:
        torch.cuda.synchronize()
        found = triton.runtime.driver.active.get_current_target()
    except Exception as error:
        raise CannotRun(f"the GPU cannot be opened: {error}\n--spec-target interpreter runs without one") from error
    arch = f"sm_{found.arch}" if found.backend == "cuda" else str(found.arch)
    device, gpus = torch.cuda.get_device_name(0), torch.cuda.device_count()
    return replace(runs_on, kind=found.backend, arch=arch, device=device, gpus=gpus)


def perform(request: Request, context: Context) -> Outcome:
    try:
        return _perform(request, context)
    except LostHook as error:
        raise CannotRun(str(error)) from None


def _perform(request: Request, context: Context) -> Outcome:
    case, jobs = request.case, context.settings.jobs
    # Each worker of xdist has its share of the jobs, but all their compile workers share the same seats.
    compile_workers.limit_to(jobs and jobs * int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1)))
    if request.tool:
        return request.tool(case, context)
    if request.task is Task.COMPILE_SELF_TEST:
        from specrun.backends.triton.backend import TritonBackend

        TritonBackend().compile_self_test(context.runs_on, context.lock_file)
        return Outcome(Verdict.COMPILED)
    if request.task is Task.COMPILE_WITHOUT_TORCH:
        from specrun.subjects.spec.stand_ins import compile_without_torch

        return compile_without_torch(case, context)
    from specrun.subjects.spec.front import compile_case_ahead, confirm_case, locate_fault, run_case

    if request.task is Task.CONFIRM:
        return confirm_case(case, context, request.earlier)
    if request.task is Task.LOCATE and request.earlier:
        return locate_fault(case, context, request.earlier)
    return run_case(case, context) if request.task is Task.RUN else compile_case_ahead(case, context)
