"""Shows a watcher the work that a candidate gives to other threads, where torch's modes do not reach.

Such work is held up a little. So it is still to be done when the call returns, unless the call waits for it.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch

from specrun.tensors.modes import CallMode
from specrun.tools.grade.work import LeavingTorch, WorkCounter
from specrun.util.forking import OWN_THREAD

HELD_UP_SECONDS = 0.05
_followed: set[int] = set()  # the threads that are alive


class ThreadWatch:
    """Of one call."""

    def __init__(self, counter: WorkCounter) -> None:
        self.counter, self.works_after_the_call = counter, False
        self._has_returned, self._held = False, set[int]()

    def note_work(self) -> None:
        """Is called by the thread that is about to launch a kernel, or to run an operation of torch's."""
        if (thread := threading.get_ident()) not in _followed:
            return
        if thread not in self._held:
            self._held.add(thread)
            time.sleep(HELD_UP_SECONDS)
        self.works_after_the_call |= self._has_returned

    @contextmanager
    def around_call(self) -> Iterator[None]:
        global _watch
        _watch = self
        try:
            yield
            self._has_returned = True
            if _followed:
                time.sleep(3 * HELD_UP_SECONDS)
        finally:
            _watch = None


_watch: ThreadWatch | None = None


class _Operations(CallMode):  # type: ignore[no-untyped-call]
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if watch := _watch:
            watch.note_work()
            return watch.counter.__torch_dispatch__(func, types, args, kwargs)
        return func(*args, **(kwargs or {}))


class _Exits(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if watch := _watch:
            return LeavingTorch(watch.counter).__torch_function__(func, types, args, kwargs)
        return func(*args, **(kwargs or {}))


@cache
def follow_new_threads() -> None:
    """For the life of a candidate's process: a pool's threads outlast the call that started them."""
    thread: Any = threading.Thread
    start = thread._bootstrap_inner

    def followed(self: threading.Thread) -> None:
        if self.name == OWN_THREAD:
            start(self)
            return
        # Entering the mode would also set a flag of torch's that all threads share.
        torch._C._push_on_torch_dispatch_stack(_Operations())  # type: ignore[no-untyped-call]
        _followed.add(threading.get_ident())
        try:
            with _Exits():
                start(self)
        finally:
            _followed.discard(threading.get_ident())
            torch._C._pop_torch_dispatch_stack(None)

    thread._bootstrap_inner = followed
