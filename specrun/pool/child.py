"""A forked process that takes cases until it is killed."""

import faulthandler
import gc
import os
import resource
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from typing import NoReturn

from specrun.backends import compile_workers, locks
from specrun.model.change import Change
from specrun.model.outcome import Outcome
from specrun.model.target import Mode
from specrun.pool import tasks
from specrun.pool.messages import Briefing, CannotRun
from specrun.pool.wire import Wire
from specrun.subjects.context import Context
from specrun.util import progress
from specrun.util.capture import Capture
from specrun.util.machine import die_with_parent

Serve = Callable[[Wire, Capture], None]
SHOW_STACK = signal.SIGUSR1
_WORTH_TELLING = 0.01  # seconds
_NEW_OBJECTS_PER_COLLECTION = 20_000  # at Python's 700, a small case would have several collections


def main(endpoint: int, board: int, streams: tuple[int, ...], serve: Serve | None = None) -> NoReturn:
    """`serve` is what the process does in place of taking cases."""
    try:
        os.setpgid(0, 0)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        die_with_parent(signal.SIGKILL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # dumping a process with a GPU open takes minutes
        capture = Capture(streams)
        capture.redirect()
        progress.write_to(board)
        faulthandler.enable(2)
        faulthandler.register(SHOW_STACK, 2)
        wire = Wire(socket.socket(fileno=endpoint))
        wire.socket.set_inheritable(False)
        (serve or _serve)(wire, capture)
    except EOFError:
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _serve(wire: Wire, capture: Capture) -> None:
    try:
        context = _settle_in(wire.receive(), wire, capture)
    except CannotRun as error:
        wire.send(CannotRun(str(error)))
        return
    gc.freeze()
    gc.set_threshold(_NEW_OBJECTS_PER_COLLECTION)
    gc.enable()
    wire.send(context.runs_on)
    while True:
        for request in wire.receive():
            try:
                outcome = tasks.perform(request, context)
            except CannotRun as error:
                wire.send(CannotRun(str(error)))
                return
            _tell_what_others_compiled(wire, outcome, is_reported=not request.tool)
            wire.send(outcome)


def _tell_what_others_compiled(wire: Wire, outcome: Outcome, *, is_reported: bool) -> None:
    compiled, waited = compile_workers.compiled_since_last_asked(), locks.waited_since_last_asked()
    if outcome.cache_misses:  # then its own `compile_seconds` count as compiling, though waiting for others is none
        compiled.seconds -= min(waited, outcome.compile_seconds)
        if not is_reported:  # as a neighbour's outcome is not
            compiled.add(compile_workers.Compiled(outcome.cache_misses, outcome.compile_seconds))
    if compiled.kernels or abs(compiled.seconds) > _WORTH_TELLING:
        wire.send(compiled)


def _settle_in(briefing: Briefing, wire: Wire, capture: Capture) -> Context:
    for name in os.environ.keys() - briefing.environment.keys():
        del os.environ[name]
    os.environ.update(briefing.environment)
    sys.path[:] = briefing.path
    os.chdir(briefing.folder)
    if briefing.runs_on.mode is not Mode.GPU:  # or a setup that names the GPU would open it in every compiler
        os.environ.update(CUDA_VISIBLE_DEVICES="", HIP_VISIBLE_DEVICES="")
    if briefing.in_background:
        os.nice(5)
        compile_workers.quicken_the_assembler()
    runs_on = tasks.enter(briefing.runs_on)
    if set_threads := getattr(sys.modules["torch"], "set_num_threads", None):
        # Beside busy compilers, threads that share a small tensor mostly wait for each other.
        set_threads(1 if runs_on.mode is Mode.GPU else briefing.threads)
    announced = Change()

    def announce(change: Change) -> None:
        """Only a change of run is sent, so that a case of one run costs no message."""
        nonlocal announced
        if change != announced:
            announced = change
            wire.send(change)

    capture.forget_since()
    threads = briefing.threads if runs_on.mode is Mode.GPU else None
    target = briefing.target or runs_on
    return Context(target, runs_on, briefing.settings, capture, announce, call_helpers=wire.send, threads=threads)
