"""A process that imports the slow libraries once, and forks children on request.

It runs no tensor operation, no user code and nothing on a GPU: any of them would spoil its children.
"""

import gc
import importlib
import os
import signal
import socket
import sys
import traceback
from contextlib import suppress
from typing import Any, NoReturn

from specrun.pool import child
from specrun.pool.messages import CannotRun
from specrun.pool.settings import torch_is_built_for, why_torch_has_no_gpu
from specrun.pool.wire import Wire
from specrun.util.machine import die_with_parent


class ForkServer:
    """Each public method answers the message of its name."""

    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self._children: set[int] = set()
        self._ended: set[int] = set()  # killed, not yet reaped

    def load_torch(self) -> str:
        """Returns the kind of GPU that this torch was built for."""
        for module in ("torch", "numpy.random", "specrun.subjects.spec.front"):
            importlib.import_module(module)
        return torch_is_built_for()

    def load_module(self, name: str) -> None:
        """One that every child would import."""
        importlib.import_module(name)

    def stand_in_for_torch(self) -> None:
        from specrun.subjects.spec.stand_ins import stand_in_for_torch

        stand_in_for_torch()
        importlib.import_module("numpy")

    def load_compiler(self, fingerprint: str | None) -> str:
        """After this no child can interpret."""
        os.environ.pop("TRITON_INTERPRET", None)
        from specrun.backends.triton import startup

        startup.import_compiler()
        if fingerprint:
            startup.adopt_fingerprint(fingerprint)
        return startup.fingerprint()

    def count_gpus(self) -> int:
        if (pid := os.fork()) == 0:
            try:
                import torch

                os._exit(torch.cuda.device_count() if torch.cuda.is_available() else 0)
            finally:
                os._exit(0)
        return max(0, os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))

    def why_no_gpu(self) -> str:
        reading, writing = os.pipe()
        if (pid := os.fork()) == 0:
            try:
                os.write(writing, why_torch_has_no_gpu().encode())
            finally:
                os._exit(0)
        os.close(writing)
        with open(reading) as answer:
            why = answer.read()
        os.waitpid(pid, 0)
        return why

    def fork(self, serve: child.Serve | None = None) -> int:
        endpoint, board, *streams = descriptors = self._wire.descriptors
        gc.freeze()  # a child's collector would otherwise touch, and so copy, every page
        if (pid := os.fork()) == 0:
            self._wire.socket.close()
            child.main(endpoint, board, tuple(streams), serve)
        with suppress(OSError):
            os.setpgid(pid, pid)
        self._children.add(pid)
        for descriptor in descriptors:
            os.close(descriptor)
        return pid

    def end(self, pid: int, wait: bool) -> int | None:
        """Kills a child and whatever it started. With `wait`, returns its exit code."""
        _kill_group(pid)
        self._children.discard(pid)
        if wait:
            return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

        self._ended = {each for each in (*self._ended, pid) if os.waitpid(each, os.WNOHANG)[0] == 0}
        return None

    def _leave(self, *_: object) -> NoReturn:
        for pid in self._children:
            _kill_group(pid)
        with suppress(ChildProcessError):
            while True:
                os.wait()
        os._exit(0)


def _kill_group(pid: int) -> None:
    for kill in (os.killpg, os.kill):
        with suppress(ProcessLookupError, PermissionError):
            kill(pid, signal.SIGKILL)


def main(descriptor: int) -> NoReturn:
    gc.disable()  # importing torch makes millions of objects and no garbage
    wire = Wire(socket.socket(fileno=descriptor))
    wire.socket.set_inheritable(False)
    server = ForkServer(wire)
    signal.signal(signal.SIGTERM, server._leave)
    die_with_parent(signal.SIGTERM)
    try:
        while True:
            name, *arguments = wire.receive()
            wire.send(_answer(getattr(server, name), arguments))
    finally:
        sys.stderr.flush()
        server._leave()


def _answer(method: Any, arguments: list[object]) -> object:
    try:
        return method(*arguments)
    except Exception:
        return CannotRun(f"specrun cannot {method.__name__.replace('_', ' ')}:\n{traceback.format_exc(-3)}")
