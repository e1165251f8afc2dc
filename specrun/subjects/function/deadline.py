"""A deadline within the caller's own process. It ends Python code, and so any kernel in the interpreter."""

import ctypes
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import torch

from specrun.model.signals import OutOfTime
from specrun.util.forking import OWN_THREAD

_SIGNAL = signal.SIGRTMIN + 3  # not SIGALRM, which pytest-timeout and the code under test may be using
_SPIN_SECONDS = 0.01  # most launches end sooner than a sleep would


@contextmanager
def deadline(seconds: float) -> Iterator[None]:
    """Raises `OutOfTime` in this thread. Only the main thread can be woken from a sleep or a lock."""
    thread, is_main = threading.get_ident(), threading.current_thread() is threading.main_thread()

    def interrupt() -> None:
        if is_main:
            signal.pthread_kill(thread, _SIGNAL)
        else:
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(OutOfTime))

    handler = signal.signal(_SIGNAL, _give_up) if is_main else None
    timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), interrupt)
    timer.name = OWN_THREAD
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        if is_main:
            signal.signal(_SIGNAL, handler)


def _give_up(*_: object) -> NoReturn:
    raise OutOfTime


def await_device() -> None:
    """Waits in Python: no signal ends a wait within the driver."""
    started, stream = time.monotonic(), torch.cuda.current_stream()
    while not stream.query():
        if time.monotonic() - started > _SPIN_SECONDS:
            time.sleep(0.001)
