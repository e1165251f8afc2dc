"""Does a list of slow tasks on other cores, in forks of this process, which goes on meanwhile.

A fork has all that a compiler needs just as it is here: the kernels, their globals, the knobs. It hands nothing back
but what it leaves in a cache, so a fork that fails costs time, never a verdict. It must not touch the GPU.
"""

import fcntl
import gc
import mmap
import os
import signal
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from specrun.backends import locks
from specrun.util.machine import die_with_parent, processes

CompileTask = Callable[[], bool]  # tells whether it compiled anything
_LOOK_SECONDS = 0.02
# Half of the assembler's time for a small kernel goes into page faults. With these, glibc gives it a few huge pages.
_FEW_FAULTS = "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=8388608:glibc.malloc.mmap_threshold=33554432"


@dataclass
class Compiled:
    """What was compiled outside the process that needs it."""

    kernels: int = 0
    seconds: float = 0.0

    def add(self, more: "Compiled") -> None:
        self.kernels += more.kernels
        self.seconds += more.seconds


class Workers:
    """One fork oversees, and forks a worker whenever a seat is free. All that share a lock file share the seats."""

    def __init__(self, tasks: Sequence[CompileTask], lock_file: str) -> None:
        self._tasks, self._lock_file, self._seats = tasks, lock_file, seats()
        # Forks share a file's position, and moving it is atomic: it is the number of the next task.
        self._next = os.memfd_create("specrun-workers")
        self._seconds = memoryview(mmap.mmap(-1, 8 * len(tasks))).cast("d")
        try:
            with warnings.catch_warnings(action="ignore"):  # of other threads, none of which is compiling
                self._overseer = os.fork()
        except OSError:
            os.close(self._next)
            raise
        if self._overseer == 0:
            _exit_after(self._oversee)

    def wait(self) -> None:
        with suppress(ChildProcessError):
            os.waitpid(self._overseer, 0)

    def dismiss(self) -> Compiled:
        """The tasks in hand are finished, and no other is begun."""
        os.lseek(self._next, len(self._tasks), os.SEEK_SET)
        os.close(self._next)
        _leaving.append(self._overseer)
        return Compiled(sum(map(bool, self._seconds)), sum(self._seconds))

    def _oversee(self) -> None:
        _let_go_of_everything(but=self._next)
        quicken_the_assembler()
        for _ in self._tasks:
            if (seat := self._free_seat()) is None:
                break
            if os.fork() == 0:
                _exit_after(self._work)
            os.close(seat)  # the worker holds it for life
        while True:
            os.wait()  # raises once there is no worker left

    def _free_seat(self) -> int | None:
        """None once every task is taken."""
        with locks.exclusively(self._lock_file, "seats"):  # one overseer looks, and the others sleep
            while os.lseek(self._next, 0, os.SEEK_CUR) < len(self._tasks):
                if (seat := _take_a_seat(self._lock_file, self._seats)) is not None:
                    return seat
                time.sleep(_LOOK_SECONDS)
        return None

    def _work(self) -> None:
        while (number := os.lseek(self._next, 1, os.SEEK_CUR) - 1) < len(self._tasks):
            started = _cpu_seconds()
            with suppress(Exception):  # the process that needs it will meet the same error
                if self._tasks[number]():
                    self._seconds[number] = _cpu_seconds() - started


_most_workers: int | None = None
_at_work: list[Workers] = []
_leaving: list[int] = []  # overseers that are yet to be reaped
_compiled = Compiled()


def quicken_the_assembler() -> None:
    """Only for a process that just compiles, as every program that it starts inherits this."""
    os.environ.setdefault("GLIBC_TUNABLES", _FEW_FAULTS)


def limit_to(workers: int | None) -> None:
    """None: by cores and memory."""
    global _most_workers
    _most_workers = workers


def seats() -> int:
    return _most_workers or processes()


def start(tasks: Sequence[CompileTask], lock_file: str | None) -> Workers | None:
    """None if there is no core, or no memory, for more than this process."""
    if lock_file is None or seats() < 2:
        return None
    try:
        _at_work.append(Workers(tasks, lock_file))
    except OSError:
        return None
    return _at_work[-1]


def fill_every_core(lock_file: str) -> bool:
    """Whether they do just now, whichever process has started them."""
    if (seat := _take_a_seat(lock_file, seats())) is None:
        return True
    os.close(seat)
    return False


def dismiss_all() -> None:
    while _at_work:
        _compiled.add(_at_work.pop().dismiss())
    _leaving[:] = [overseer for overseer in _leaving if _is_running(overseer)]


def compiled_since_last_asked() -> Compiled:
    global _compiled
    compiled, _compiled = _compiled, Compiled()
    return compiled


def _take_a_seat(lock_file: str, count: int) -> int | None:
    """A descriptor, which holds the seat until it is closed."""
    folder = Path(f"{lock_file}.seats")
    folder.mkdir(exist_ok=True)
    for number in range(count):
        seat = os.open(folder / str(number), os.O_RDWR | os.O_CREAT, 0o666)
        with suppress(BlockingIOError):
            fcntl.flock(seat, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return seat
        os.close(seat)
    return None


def _is_running(pid: int) -> bool:
    try:
        return os.waitpid(pid, os.WNOHANG)[0] == 0
    except ChildProcessError:
        return False


def _cpu_seconds() -> float:
    """With those of the assembler, which is a process of its own."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def _exit_after(work: Callable[[], None]) -> NoReturn:
    try:
        die_with_parent(signal.SIGKILL)
        work()
    finally:
        os._exit(0)


def _let_go_of_everything(but: int) -> None:
    """A fork must not keep the GPU or a pipe open, print, or finalise what belongs to its parent."""
    gc.freeze()
    sys.settrace(None)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGCHLD):
        signal.signal(number, signal.SIG_DFL)
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - {but, nothing}:
        os.dup2(nothing, descriptor, inheritable=descriptor < 3)  # closed, its number would be given out again
    locks.open_anew()
