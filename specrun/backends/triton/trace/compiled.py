"""The recorder for NVIDIA GPUs. An ordinary run notes whether a trace is called for; a traced run launches twins."""

from collections.abc import Callable
from functools import partial
from typing import Any

from triton.compiler.compiler import CompiledKernel

from specrun.backends.protocol import Launches
from specrun.backends.triton.state import first_meeting, state
from specrun.backends.triton.trace import records
from specrun.backends.triton.trace.analysis import trace_of
from specrun.backends.triton.trace.twins import Twin
from specrun.backends.wrapping import patch
from specrun.model.checks import Level

_twins: dict[int, Twin] = {}  # of the case, by the id of the kernel


def install() -> None:
    launcher_of = CompiledKernel.run.fget
    # Every launch goes through here, also one by a handle that the user kept.
    patch(CompiledKernel, "run", property(lambda kernel: partial(_launch, kernel, launcher_of(kernel))))


def _twin_of(kernel: Any) -> Twin:
    if first_meeting(state.met_in_case, _twins):
        _twins.clear()
    return _twins.setdefault(id(kernel), Twin(kernel))


def _can_record(kernel: Any, launches: Launches) -> bool:
    return records.is_wanted(launches) and kernel is not None and "ptx" in kernel.asm


def _launch(kernel: Any, launcher: Callable[..., None], *arguments: Any, **named: Any) -> None:
    launches = state.launches
    if launches is None or not _can_record(kernel, launches) or named:
        return launcher(*arguments, **named)
    from specrun.backends.triton.trace.launch import Launch  # which needs torch

    trace, launch = trace_of(launches), Launch(kernel, _twin_of(kernel), launches, arguments)
    if launches.traced and _is_called_for(launch, launches):
        return launch.trace(launcher)
    if not launches.traced and not trace.needs_run:
        trace.needs_run = _is_called_for(launch, launches)
    return launcher(*arguments)


def _is_called_for(launch: Any, launches: Launches) -> bool:
    try:
        return launches.level is Level.THOROUGH or bool(launch.may_conflict())
    except Exception:  # PTX that cannot be read is no fault of the kernel's; the traced run will report it
        return True
