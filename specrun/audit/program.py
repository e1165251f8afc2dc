"""Runs a command so that its streams, its signals and its way of ending stay its own.

A signal that is sent to this process is meant for the command, and is passed on. But Ctrl-C, `timeout` and `kill -- -N`
signal the whole process group, so the command has that signal already, and many servers take a second one as the order
to quit at once. A signal does not say whom it was addressed to. So an idle witness shares the group: what it got too
was sent to all.
"""

import os
import resource
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

from specrun.util.environment import unaudited
from specrun.util.errors import CommandError
from specrun.util.machine import die_with_parent
from specrun.util.wording import printable

_PASSED_ON = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2}
_AWAITED = _PASSED_ON | {signal.SIGCHLD}
_LOOK_SECONDS = 0.1
_WITNESS = "import signal, sys\nfor line in sys.stdin: print(bool(signal.sigtimedwait([int(line)], 0.05)), flush=True)"


@contextmanager
def signals_held() -> Iterator[set[int]]:
    """Gives those that were blocked before. A second Ctrl-C must not cut the summary and the reports short."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
    try:
        yield set(before)
    finally:
        while signal.sigtimedwait(_AWAITED, 0):
            pass
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def run_program(command: Sequence[str], blocked: set[int], meanwhile: Callable[[], None]) -> int:
    """Within `signals_held`. Returns the command's status, or minus the signal that ended it."""
    on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # while it is ignored, a child's status is thrown away

    def prepare() -> None:
        signal.signal(signal.SIGCHLD, on_child)
        die_with_parent(signal.SIGKILL)  # which cannot be passed on
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)

    pipe, words = subprocess.PIPE, [sys.executable, "-I", "-S", "-c", _WITNESS]
    with subprocess.Popen(words, stdin=pipe, stdout=pipe, bufsize=0, env=unaudited()) as witness:
        try:
            program = subprocess.Popen(command, close_fds=False, preexec_fn=prepare)
        except OSError as error:
            status = 127 if isinstance(error, FileNotFoundError) else 126  # as a shell has them
            raise CommandError(printable(f"specrun: cannot run {command[0]}: {error.strerror}"), status) from None
        while program.poll() is None:
            got = signal.sigtimedwait(_AWAITED, _LOOK_SECONDS)
            if got and got.si_signo in _PASSED_ON:
                has_it = _has_got(witness, got.si_signo) and os.getpgid(program.pid) == os.getpgrp()
                if not has_it:
                    program.send_signal(got.si_signo)
            meanwhile()
    return program.returncode


def _has_got(witness: "subprocess.Popen[bytes]", number: int) -> bool:
    assert witness.stdin and witness.stdout
    try:
        witness.stdin.write(b"%d\n" % number)
    except BrokenPipeError:  # someone has killed it
        return False
    return witness.stdout.readline() == b"True\n"


def end_by(number: int) -> NoReturn:
    """As the command did, so that a shell's loop stops at Ctrl-C."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # or this process's core would replace the command's
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    raise SystemExit(128 + number)  # the first process of a container outlives its own signals
