"""Computes something in a fork, which has all that this process has, and can change none of it."""

import os
import pickle
import select
import signal
import threading
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from specrun.model.signals import LostHook
from specrun.util.machine import die_with_parent

T = TypeVar("T")
OWN_THREAD = "specrun"  # the name of a thread of ours beside the code under test
_LONGEST_WAIT = 10**6  # seconds; `select` takes no infinity


def in_a_fork(compute: Callable[[], T], seconds: float) -> T | None:
    """None if it died or took too long. What it prints is dropped, and what it raises is raised here as text."""
    reading, writing = os.pipe()
    with open(reading, "rb") as answers:
        with open(writing, "wb") as answer:
            with warnings.catch_warnings(action="ignore"):  # of other threads
                child = os.fork()
            if child == 0:
                try:
                    die_with_parent(signal.SIGKILL)
                    _end_if_waiting_for_a_lost_thread()
                    for stream in (1, 2):
                        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
                    answer.write(_pickled_answer(compute))
                    answer.flush()
                finally:
                    os._exit(0)
        try:
            has_answered = select.select([answers], [], [], min(seconds, _LONGEST_WAIT))[0]
            result: T | RuntimeError | LostHook | None = pickle.load(answers) if has_answered else None
        except EOFError:
            result = None
        finally:
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
    if isinstance(result, RuntimeError | LostHook):
        raise result
    return result


def _end_if_waiting_for_a_lost_thread() -> None:
    """A fork has none of its parent's other threads, so it would wait for ever for a pool's result."""
    wait = threading.Condition.wait

    def wait_unless_alone(self: threading.Condition, timeout: float | None = None) -> bool:
        # A thread of ours wakes nobody, except whoever is waiting for it to start.
        wakers = [each for each in threading.enumerate() if each.name != OWN_THREAD or not each.is_alive()]
        if timeout is None and wakers == [threading.current_thread()]:
            os._exit(0)
        return wait(self, timeout)

    threading.Condition.wait = wait_unless_alone  # type: ignore[method-assign]


def _pickled_answer(compute: Callable[[], object]) -> bytes:
    try:
        return pickle.dumps(compute())
    except LostHook as lost:
        return pickle.dumps(lost)
    except Exception:
        return pickle.dumps(RuntimeError(f"specrun failed in a fork of this process:\n{traceback.format_exc()}"))
