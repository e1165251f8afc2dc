"""Keeps the audit's own work with torch from the test that it runs in."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch

from specrun.tensors.operators import native_in_this_thread
from specrun.util.capture import Capture

_C: Any = torch._C


@contextmanager
def unobserved() -> Iterator[None]:
    """No mode or library sees an operation, no graph records it, and waiting for the GPU is no error."""
    strictness = torch.cuda.get_sync_debug_mode() if is_gpu_open() else 0
    if strictness:
        torch.cuda.set_sync_debug_mode(0)
    try:
        with _C.DisableTorchFunction(), _C._DisableTorchDispatch(), torch.no_grad(), native_in_this_thread():
            yield
    finally:
        if strictness:
            torch.cuda.set_sync_debug_mode(strictness)


@contextmanager
def unheard() -> Iterator[None]:
    """What a kernel prints is printed once. What other threads print meanwhile is lost."""
    capture = Capture.on_new_files()
    try:
        with capture.redirected():
            yield
    finally:
        capture.close()


@contextmanager
def peak_kept() -> Iterator[None]:
    """For a test that measures `max_memory_allocated`. It cannot be set, only be reached again."""
    before = _allocated_bytes()["peak"] if is_gpu_open() else None
    yield
    if before is None:
        return
    allocated = _allocated_bytes()
    if allocated["peak"] > before:
        torch.cuda.reset_peak_memory_stats()
        with unobserved(), suppress(RuntimeError):  # memory is short, or the GPU has faulted
            torch.empty(max(0, before - allocated["current"]), dtype=torch.uint8, device="cuda")
            # Other processes may need what the copies of large tensors have left in torch's cache.
            if allocated["peak"] - before > torch.cuda.get_device_properties().total_memory / 8:
                torch.cuda.empty_cache()


def _allocated_bytes() -> dict[str, int]:
    """`max_memory_allocated` would first flatten and sort all of torch's figures."""
    return dict(torch.cuda.memory_stats_as_nested_dict()["allocated_bytes"]["all"])


def is_gpu_open() -> bool:
    return bool(torch.cuda.is_initialized())  # type: ignore[no-untyped-call]


def is_capturing() -> bool:
    return is_gpu_open() and torch.cuda.is_current_stream_capturing()
