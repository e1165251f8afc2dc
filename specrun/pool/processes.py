"""The caller's handles on a fork server and on a child."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from specrun.backends.compile_workers import Compiled
from specrun.model.change import Change
from specrun.model.notes import Advice
from specrun.model.outcome import Finding, Kind, Outcome, Verdict
from specrun.model.target import Target
from specrun.pool.messages import Briefing, CannotRun, Request
from specrun.pool.wire import Wire
from specrun.subjects.context import HelpWanted
from specrun.util.capture import Capture
from specrun.util.diagnostics import crash_remark
from specrun.util.environment import unaudited
from specrun.util.progress import Board

START_SECONDS = 300.0
KILLED_FROM_OUTSIDE = "killed-from-outside"  # the code of a finding
SENT_BY_OTHERS = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
_LOOK_SECONDS = 0.1
_BOOT = (
    "import json, sys; sys.path[:] = json.loads(sys.argv.pop()); "
    "from specrun.pool.fork_server import main; main(int(sys.argv.pop()))"
)

T = TypeVar("T")
Meanwhile = Callable[[], None]  # called now and then during a wait, which it may end by raising
SendHelpers = Callable[[HelpWanted], None]


def do_nothing() -> None:
    pass


def _in_files(make: Callable[[], T]) -> T:
    try:
        return make()
    except OSError as error:
        folder = tempfile.tempdir or "the temporary folder"
        raise CannotRun(f"cannot write in {folder}: {error.strerror}; make room, or set TMPDIR") from None


class ForkServerProcess:
    """Make it on a thread that lasts: the kernel ends the process when the thread that started it ends."""

    def __init__(self, compiled: Compiled) -> None:
        """`compiled` counts what its children have had compiled on other cores."""
        self.compiled = compiled
        ours, theirs = socket.socketpair()
        self._wire, self._lock, self._capture = Wire(ours), threading.Lock(), _in_files(Capture.on_new_files)
        with theirs:
            command = [sys.executable, "-c", _BOOT, str(theirs.fileno()), json.dumps(list(map(str, sys.path)))]
            stdout, stderr = self._capture.descriptors
            # In a session of its own, so that Ctrl-C reaches only the caller, which then ends everything in order.
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
                env=unaudited(),
            )

    def ask(self, *message: object, descriptors: Sequence[int] = ()) -> Any:
        with self._lock:
            try:
                self._wire.send(message, descriptors)
                answer = self._wire.receive()
            except (EOFError, OSError) as error:
                said = self._capture.since().stderr[-2000:]
                raise CannotRun(f"the process that starts specrun's children has ended\n{said}".strip()) from error
        if isinstance(answer, CannotRun):
            raise answer
        return answer

    def stop(self) -> None:
        """Kills every child too. It does not wait."""
        self._process.terminate()

    def close(self) -> None:
        self.stop()
        # Every child is killed at once, but giving back its memory and its GPU takes a while; that is not waited for.
        threading.Thread(target=self._reap, daemon=True).start()

    def _reap(self) -> None:
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        with self._lock:
            self._wire.socket.close()
            self._capture.close()


class ChildProcess:
    def __init__(self, server: ForkServerProcess, briefing: Briefing, send_helpers: SendHelpers | None = None) -> None:
        ours, theirs = socket.socketpair()
        self._send_helpers = send_helpers
        self._helpers_folder: Path | None = None
        self.briefing, self.alive = briefing, False
        self._server, self._wire, self._capture = server, Wire(ours), _in_files(Capture.on_new_files)
        self._change = Change()  # of the run that is under way
        self.board = _in_files(Board)
        try:
            with theirs:
                descriptors = [theirs.fileno(), self.board.descriptor, *self._capture.descriptors]
                self.pid: int = server.ask("fork", descriptors=descriptors)
            self.alive = True
            self.runs_on = self._greet()
        except BaseException:
            self.close()
            raise

    def _greet(self) -> Target:
        try:
            self._wire.send(self.briefing)
            answer = self._next(time.monotonic() + START_SECONDS, do_nothing)
        except (EOFError, OSError) as error:
            raise CannotRun(f"a child process did not start\n{self._capture.since().stderr[-2000:]}".strip()) from error
        if isinstance(answer, CannotRun):
            raise answer
        runs_on: Target = answer
        return runs_on

    def perform(self, requests: Sequence[Request], longest: float, meanwhile: Meanwhile) -> Iterator[Outcome]:
        """One outcome for each request, up to the first that costs the child its life."""
        with suppress(OSError):  # its death shows in the answer
            self._wire.send(requests)
        for request in requests:
            try:
                outcome = self._outcome(min(request.case.timeout, longest), meanwhile)
            finally:
                self._dismiss_helpers()
            yield outcome
            if not self.alive:
                return

    def _outcome(self, seconds: float, meanwhile: Meanwhile) -> Outcome:
        started, self._change = time.monotonic(), Change()
        try:
            outcome: Outcome = self._answer(started, seconds, meanwhile)
        except TimeoutError:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGUSR1)  # it answers with its Python stack
            time.sleep(0.1)
            self._end(wait=False)
            hint = "look for a loop that never ends, or raise the entry's `timeout`"
            return self._last_words(
                Verdict.TIMEOUT, Kind.DEADLINE, f"timed out after {seconds:g} s", started, Advice("raise-timeout", hint)
            )
        except EOFError:
            status = self._end(wait=True)
            cause = cause_of_death(status) + crash_remark(self._capture.since().stderr)
            crash = self._last_words(Verdict.CRASHED, Kind.FAULT, f"the process crashed: it {cause}", started)
            if status is not None and -status in SENT_BY_OTHERS:
                return replace(crash, findings=(replace(crash.findings[0], code=KILLED_FROM_OUTSIDE),))
            return crash
        if outcome.spoils_process:
            self._end(wait=False)
        return outcome

    def _answer(self, started: float, seconds: float, meanwhile: Meanwhile) -> Any:
        while True:
            try:
                answer = self._next(started + seconds, meanwhile)
            except TimeoutError:
                if (restart := self.board.clock_starts()) <= started:
                    raise
                started = min(restart, time.monotonic())
                continue
            if isinstance(answer, CannotRun):
                raise answer
            return answer

    def _next(self, deadline: float, meanwhile: Meanwhile) -> Any:
        while True:
            meanwhile()
            if self._wire.ready(min(deadline - time.monotonic(), _LOOK_SECONDS)):
                if isinstance(message := self._wire.receive(), Change):
                    self._change = message
                elif isinstance(message, Compiled):
                    self._server.compiled.add(message)
                elif isinstance(message, HelpWanted):
                    self._helpers_folder = message.folder
                    if self._send_helpers:
                        self._send_helpers(message)
                else:
                    return message
            elif self._is_dead():  # a process that it forked may keep its socket open
                raise EOFError
            if time.monotonic() >= deadline and not self._wire.ready(0):
                raise TimeoutError

    def _dismiss_helpers(self) -> None:
        if self._helpers_folder:
            shutil.rmtree(self._helpers_folder, ignore_errors=True)
        self._helpers_folder = None

    def _is_dead(self) -> bool:
        try:
            return Path(f"/proc/{self.pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
        except OSError:
            return False

    def _last_words(self, verdict: Verdict, kind: Kind, message: str, started: float, *hints: Advice) -> Outcome:
        printed = self._capture.since()
        details = (f"it was {step}",) if (step := self.board.read()) else ()
        finding = Finding(kind, message + self._change.remark, details=details, hints=hints, change=self._change)
        target, seconds = self.briefing.target or self.runs_on, time.monotonic() - started
        return Outcome(
            verdict, (finding,), target=target, stdout=printed.stdout, stderr=printed.stderr, seconds=seconds
        )

    def _end(self, *, wait: bool) -> int | None:
        self.alive = False
        code: int | None = self._server.ask("end", self.pid, wait)
        return code

    def close(self) -> None:
        if self.alive:
            with suppress(CannotRun):
                self._end(wait=False)
        self._wire.socket.close()
        self._capture.close()
        self.board.close()


def cause_of_death(code: int | None) -> str:
    if code is None or code >= 0:
        return f"exited with status {code}"
    name = next((each.name for each in signal.Signals if each == -code), f"signal {-code}")
    return f"was killed by {name} ({signal.strsignal(-code)})" + (", perhaps for lack of memory" if code == -9 else "")
