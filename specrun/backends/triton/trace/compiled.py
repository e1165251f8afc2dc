"""The recorder for NVIDIA GPUs, with every call that it makes to the device. `launch` decides what to record.

An ordinary run only notes whether a trace is called for. A traced run launches traced binaries.
"""

import copy
import ctypes
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, lru_cache, partial
from typing import Any

from triton import knobs
from triton.errors import TritonError
from triton.runtime import driver

from specrun.backends.protocol import Launches
from specrun.backends.triton.state import first_meeting, state
from specrun.backends.triton.trace import records
from specrun.backends.triton.trace.analysis import trace_of
from specrun.backends.triton.trace.binary import TracedBinary
from specrun.backends.triton.trace.launch import TracedLaunch
from specrun.backends.triton.trace.ptx.rewriting import LOG_VARIABLE
from specrun.backends.triton.trace.records import Array
from specrun.backends.wrapping import replaced
from specrun.model.signals import Signal, own_work

# Positions among a launcher's arguments, which begin with the grid.
_FUNCTION, _FIRST_VALUE = 4, 9
_binaries: dict[int, TracedBinary] = {}  # of the case, by the id of the kernel
kept_binary = lru_cache(maxsize=512)(TracedBinary)  # for the kernels of an audited program


def launcher(original: Callable[[Any], Any], kernel: Any) -> Callable[..., None]:
    """Every launch goes through here, also one by a handle that the user kept."""
    return partial(_launch, kernel, original(kernel))


def _launch(kernel: Any, launcher: Callable[..., None], *arguments: Any, **named: Any) -> None:
    launches = state.launches
    if launches is None or not records.is_wanted(launches) or kernel is None or "ptx" not in kernel.asm or named:
        return launcher(*arguments, **named)
    trace = trace_of(launches)
    if launches.traced or not trace.needs_run:
        launch = planned(_binary_of(kernel), launches, arguments)
        with own_work():
            is_called_for = launch.is_called_for()
        if launches.traced and is_called_for:
            return run_traced(launch, launcher, arguments)
        trace.needs_run |= is_called_for
    return launcher(*arguments)


def _binary_of(kernel: Any) -> TracedBinary:
    if first_meeting(state.met_in_case, _binaries):
        _binaries.clear()
    return _binaries.setdefault(id(kernel), TracedBinary(kernel))


def planned(binary: TracedBinary, launches: Launches, arguments: tuple[Any, ...]) -> TracedLaunch:
    return TracedLaunch(binary, launches, *grid_and_values(arguments))


def grid_and_values(arguments: tuple[Any, ...]) -> tuple[tuple[int, ...], tuple[Any, ...]]:
    """Among a launcher's arguments."""
    return arguments[:3], arguments[_FIRST_VALUE:]


def run_traced(launch: TracedLaunch, launcher: Callable[..., None], arguments: tuple[Any, ...]) -> None:
    """A launch that cannot be traced is made as it is."""
    import torch
    from torch.utils._python_dispatch import _disable_current_modes

    if torch.cuda.is_current_stream_capturing():
        launch.give_up("it is captured in a CUDA graph")
        return launcher(*arguments)
    torch.cuda.synchronize()  # a fault of an earlier kernel must not pass for a failure of ours
    try:
        with _disable_current_modes(), own_work():
            if not (reason := _made_traced(launch, launcher, arguments)):
                return None
            launch.give_up(reason)
    except _LaunchFailed as failure:
        raise failure.error from None
    return launcher(*arguments)


class _LaunchFailed(Signal):
    """Carries what the kernel's launch raised past `own_work`, where it would count as specrun's failure."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def _made_traced(launch: TracedLaunch, launcher: Callable[..., None], arguments: tuple[Any, ...]) -> str | None:
    """Or else gives the reason why not."""
    import torch

    from specrun.tensors.living import free_on_the_gpu

    binary = launch.binary
    if reason := launch.note_if_too_long():
        return reason
    try:
        _load(binary, launch.launches)
    except TritonError as error:
        return f"its traced kernel could not be made ({type(error).__name__})"
    if launch.may_wait():
        multiprocessors = torch.cuda.get_device_properties(torch.cuda.current_device()).multi_processor_count
        if reason := launch.crowding(*(multiprocessors * _resident(each) for each in (binary.kernel, binary.loaded))):
            return reason

    device = driver.active.get_active_torch_device()

    def launch_with(head: Array, size: int) -> Any:
        buffer = torch.empty(size, dtype=torch.uint8, device=device)
        buffer[: len(head)] = torch.from_numpy(head)
        _set_variable(binary.loaded, LOG_VARIABLE, buffer.data_ptr())
        torch.cuda.synchronize()
        try:
            launcher(*arguments[:_FUNCTION], binary.loaded.function, *arguments[_FUNCTION + 1 :])
            torch.cuda.synchronize()
        except Exception as error:
            raise _LaunchFailed(error) from error
        return buffer

    try:
        launch.make(launch_with, free_on_the_gpu, device)
    except torch.OutOfMemoryError as error:
        launch.launches.note_shortage(str(error))
        return "the GPU has no room for its records"
    return None


def _load(binary: TracedBinary, launches: Launches) -> None:
    if binary.loaded is None:
        loaded = copy.copy(binary.kernel)
        loaded.module = loaded.function = None
        loaded.kernel = binary.cubin(launches)
        with ExitStack() as stack:  # a profiler is to hear only of the program's own kernels
            for hook in ("kernel_load_start_hook", "kernel_load_end_hook"):
                stack.enter_context(replaced(knobs.runtime, hook, None))
            loaded._init_handles()
        binary.loaded = loaded


def _set_variable(kernel: Any, name: str, number: int) -> None:
    variable, value, module = ctypes.c_uint64(), ctypes.c_uint64(number), ctypes.c_void_p(kernel.module)
    status = _driver().cuModuleGetGlobal_v2(ctypes.byref(variable), None, module, name.encode())
    if status := status or _driver().cuMemcpyHtoD_v2(variable, ctypes.byref(value), ctypes.c_size_t(8)):
        raise RuntimeError(f"the CUDA driver gave the error {status}")


def _resident(kernel: Any) -> int:
    """How many of its programs one multiprocessor holds."""
    count, threads, shared = ctypes.c_int(), 32 * kernel.metadata.num_warps, ctypes.c_size_t(kernel.metadata.shared)
    function = ctypes.c_void_p(kernel.function)
    _driver().cuOccupancyMaxActiveBlocksPerMultiprocessor(ctypes.byref(count), function, threads, shared)
    return count.value


@cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")
