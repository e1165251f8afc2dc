"""Makes this process one that runs on the GPU, interprets, or compiles. The choice holds for its life."""

import os
import sys
from dataclasses import replace

from specrun.model.outcome import Outcome
from specrun.model.target import Mode, Target
from specrun.pool.messages import CannotRun, Request, Task
from specrun.runner.host import Host


def enter(engine: Target) -> Target:
    """Returns the engine with its device and versions filled in."""
    interpret = engine.mode is Mode.INTERPRETER
    if "triton" in sys.modules and interpret != _interpreting():
        state = "with" if _interpreting() else "without"
        raise CannotRun(f"Triton was imported {state} TRITON_INTERPRET, so this process cannot run on {engine.mode}")
    if interpret:
        os.environ["TRITON_INTERPRET"] = "1"
    else:
        os.environ.pop("TRITON_INTERPRET", None)
    import torch
    import triton

    triton.knobs.refresh_knobs()  # some are read only at import, which came before this case's `env`
    engine = replace(engine, triton=triton.__version__, torch=str(getattr(torch, "__version__", "")))
    return _open_gpu(engine) if engine.mode is Mode.GPU else engine


def _interpreting() -> bool:
    return type(sys.modules["triton"].language.sum).__name__ == "InterpretedFunction"


def _open_gpu(engine: Target) -> Target:
    import torch
    import triton

    try:
        torch.cuda.synchronize()
        found = triton.runtime.driver.active.get_current_target()
    except Exception as error:
        raise CannotRun(f"the GPU cannot be opened: {error}\n--spec-target interpreter runs without one") from error
    arch = f"sm_{found.arch}" if found.backend == "cuda" else str(found.arch)
    return replace(engine, kind=found.backend, arch=arch, device=torch.cuda.get_device_name(0))


def perform(request: Request, host: Host) -> Outcome:
    case = request.case
    if request.task is Task.COMPILE_WITHOUT_TORCH:
        from specrun.runner.stand_ins import compile_without_torch

        return compile_without_torch(case, host)
    from specrun.runner.case import compile_case_ahead, confirm_case, run_case

    if request.task is Task.CONFIRM:
        return confirm_case(case, host, request.interpreted)
    return run_case(case, host) if request.task is Task.RUN else compile_case_ahead(case, host)
