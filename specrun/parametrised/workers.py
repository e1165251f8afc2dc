"""The processes that run neighbours. Each is a pytest of its own, forked from a server that has only imported torch.

The pytest that ran the tests cannot be forked for this: on a GPU it has opened CUDA.
"""

import socket
import time
from contextlib import suppress
from dataclasses import replace

from specrun.audit.audited import Audited
from specrun.parametrised.runs import End, Invocation, Launching, ListedSet, RunRequest, RunResult
from specrun.pool.child import Serve
from specrun.pool.messages import CannotRun
from specrun.pool.processes import SENT_BY_OTHERS, START_SECONDS, ForkServerProcess, cause_of_death
from specrun.pool.wire import Wire
from specrun.util.capture import Capture
from specrun.util.diagnostics import crash_remark
from specrun.util.progress import Board


class SuiteWorker:
    """No method waits for a test. Call `answer` when `fileno` can be read, or when `deadline` has passed."""

    def __init__(self, server: ForkServerProcess, serve: Serve, invocation: Invocation) -> None:
        ours, theirs = socket.socketpair()
        self._server, self._wire, self._capture = server, Wire(ours), Capture.on_new_files()
        self.is_alive, self.is_ready, self._has_run = True, False, False
        self.began = time.monotonic()  # its start, and later each run
        self.deadline = self.began + START_SECONDS
        self._so_far = RunResult(End.CRASHED)
        board = Board()
        with theirs:
            descriptors = [theirs.fileno(), board.descriptor, *self._capture.descriptors]
            self._pid: int = server.ask("fork", serve, descriptors=descriptors)
        board.close()
        self._send(invocation)

    def fileno(self) -> int:
        return self._wire.socket.fileno()

    def greeting(self) -> list[ListedSet]:
        """What it has collected. Raises `CannotRun` if its pytest did not get so far."""
        try:
            if self._wire.ready(0):
                listed: list[ListedSet] = self._wire.receive()
                self.is_ready = True
                return listed
        except EOFError:
            pass
        printed = "".join(self._capture.since())
        self.close()
        raise CannotRun(f"pytest did not start in another process\n{printed[-2000:]}".strip())

    def run(self, request: RunRequest, seconds: float) -> None:
        self.began, self._so_far = time.monotonic(), RunResult(End.CRASHED)
        self.deadline = self.began + seconds * (1 if self._has_run else 3)  # the first run imports and opens the GPU
        self._has_run = True
        self._capture.forget_since()
        self._send(request)

    def answer(self) -> RunResult | None:
        """None while the run goes on."""
        try:
            while self._wire.ready(0):
                if isinstance(message := self._wire.receive(), Launching):
                    self._so_far = replace(self._so_far, kernel=message)
                elif isinstance(message, Audited):
                    self._so_far = replace(self._so_far, audited=(*self._so_far.audited, message))
                else:
                    result: RunResult = message
                    if result.spoils_process:
                        self.close()
                    return result
        except EOFError:
            remark = crash_remark(self._capture.since().stderr)
            status = self.close(wait=True)
            end = End.KILLED if status is not None and -status in SENT_BY_OTHERS else End.CRASHED
            return replace(self._so_far, end=end, said=cause_of_death(status) + remark)
        if time.monotonic() < self.deadline:
            return None
        self.close()
        return RunResult(End.TIMED_OUT)

    def dismiss(self) -> None:
        """An idle worker then tears down the session's fixtures, and ends."""
        self._send(None)

    def wait(self, deadline: float) -> None:
        self._wire.ready(deadline - time.monotonic())

    def close(self, wait: bool = False) -> int | None:
        if not self.is_alive:
            return None
        self.is_alive = False
        try:
            status: int | None = self._server.ask("end", self._pid, wait)
        finally:
            self._wire.socket.close()
            self._capture.close()
        return status

    def _send(self, message: object) -> None:
        with suppress(OSError):  # its death shows in the answer
            self._wire.send(message)
