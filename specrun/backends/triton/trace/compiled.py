"""The recorder for NVIDIA GPUs, with every call that it makes to the device. `launch` decides what to record.

An ordinary run only notes whether a trace is called for. A traced run launches traced binaries.
"""

import copy
import ctypes
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from triton.errors import TritonError
from triton.runtime import driver

from specrun.backends.protocol import Launches
from specrun.backends.triton.state import first_meeting, state
from specrun.backends.triton.trace import records
from specrun.backends.triton.trace.analysis import trace_of
from specrun.backends.triton.trace.binary import TracedBinary
from specrun.backends.triton.trace.launch import TracedLaunch
from specrun.backends.triton.trace.ptx.rewriting import LOG_VARIABLE
from specrun.model.signals import own_work

# Positions among a launcher's arguments, which begin with the grid.
_FUNCTION, _FIRST_VALUE = 4, 9
_binaries: dict[int, TracedBinary] = {}  # of the case, by the id of the kernel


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
    """`arguments` are a launcher's."""
    return TracedLaunch(binary, launches, arguments[:3], arguments[_FIRST_VALUE:])


def run_traced(launch: TracedLaunch, launcher: Callable[..., None], arguments: tuple[Any, ...]) -> None:
    """A launch that cannot be traced is made as it is."""
    import torch
    from torch.utils._python_dispatch import _disable_current_modes

    if torch.cuda.is_current_stream_capturing():
        launch.give_up("it is captured in a CUDA graph")
        return launcher(*arguments)
    torch.cuda.synchronize()  # a fault of an earlier kernel must not pass for a failure of ours
    with _disable_current_modes(), own_work():
        buffer = _prepared(launch)
    if buffer is None:
        return launcher(*arguments)
    launcher(*arguments[:_FUNCTION], launch.binary.loaded.function, *arguments[_FUNCTION + 1 :])
    torch.cuda.synchronize()
    with _disable_current_modes(), own_work():
        try:
            launch.read(buffer)
        except torch.OutOfMemoryError:
            launch.give_up("the GPU has no room to sort its records")


def _prepared(launch: TracedLaunch) -> Any:
    """The buffer, with the binary loaded and set to write there. None if the launch was given up."""
    import torch

    binary = launch.binary
    if reason := launch.obstacle():
        return launch.give_up(reason)
    try:
        buffer = torch.empty(launch.buffer_size, dtype=torch.uint8, device=driver.active.get_active_torch_device())
        _load(binary, launch.launches)
    except (TritonError, torch.OutOfMemoryError) as error:
        return launch.give_up(f"its traced kernel could not be made ({type(error).__name__})")
    if launch.may_wait():
        multiprocessors = torch.cuda.get_device_properties(buffer.device).multi_processor_count
        rooms = (multiprocessors * _resident(each) for each in (binary.kernel, binary.loaded))
        if reason := launch.crowding(*rooms):
            return launch.give_up(reason)
    head = launch.head()
    buffer[: len(head)] = torch.from_numpy(head)
    _set_variable(binary.loaded, LOG_VARIABLE, buffer.data_ptr())
    torch.cuda.synchronize()
    return buffer


def _load(binary: TracedBinary, launches: Launches) -> None:
    if binary.loaded is None:
        loaded = copy.copy(binary.kernel)
        loaded.module = loaded.function = None
        loaded.kernel = binary.cubin(launches)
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
