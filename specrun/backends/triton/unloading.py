"""Unloads the binaries of kernels that are gone. Triton 3.6 never does, and every case loads its own."""

import ctypes
import weakref
from collections.abc import Callable
from functools import cache
from typing import Any

_unused: list[int] = []  # handles of CUDA modules


def load(original: Callable[[Any], None], kernel: Any) -> None:
    was_loaded = kernel.module is not None
    original(kernel)
    if not was_loaded and not hasattr(kernel, "__del__") and kernel.metadata.target.backend == "cuda":
        # Only noted: the collector may run at any moment, and in a thread that has no CUDA context.
        weakref.finalize(kernel, _unused.append, kernel.module).atexit = False


def unload_unused() -> None:
    while _unused:
        _driver().cuModuleUnload(ctypes.c_void_p(_unused.pop()))


@cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")
