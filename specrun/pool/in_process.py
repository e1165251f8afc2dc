"""Runs cases in the caller's own process, for debuggers and coverage. There is no deadline; a crash ends the run."""

import importlib
import os
import sys
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace

from specrun.backends import switches
from specrun.conditions.rules import outcome_by_skip
from specrun.model.case import Case
from specrun.model.notes import COMPILE, NotChecked
from specrun.model.outcome import Outcome
from specrun.model.settings import Settings
from specrun.model.target import GPU, INTERPRETER, Mode, Target
from specrun.pool import tasks
from specrun.pool.abridging import abridged
from specrun.pool.backlog import Job
from specrun.pool.fork_servers import ForkServers, briefing_as_of_now
from specrun.pool.messages import CannotRun, Request, Task
from specrun.pool.runner import confirmed, expects_compile_error, needs_confirming
from specrun.pool.settings import (
    CONFIRMING_COMPILER,
    require_extra,
    require_no_gpu_is_missed,
    torch_is_built_for,
    why_torch_has_no_gpu,
)
from specrun.pool.slot import ChildSlot
from specrun.search.sweep import Sweeper
from specrun.subjects.context import Context, Tool
from specrun.util.capture import Capture
from specrun.util.python import free_names


class InProcess:
    ahead = None

    def __init__(self, settings: Settings) -> None:
        require_extra()
        self._settings, self._sweeper = settings, Sweeper(settings)
        self._target = _enter(_choose(settings.target))
        self._servers: ForkServers | None = None
        self._compiler: ChildSlot | None = None
        self._spoiled = False
        self.last_error: BaseException | None = None

    def target(self) -> Target:
        return self._target

    def outcome(self, job: Job) -> Outcome:
        self._require_unspoiled()
        case, self.last_error = job.build(), None
        if skipped := outcome_by_skip(case, self._target):
            return skipped
        first = self._judge(case, job.judge)
        return abridged(self._sweeper.finish(case, job.resize, first, self._target, self._judge))

    def reserved(self) -> AbstractContextManager[None]:
        return nullcontext()

    def run_first(self, jobs: Sequence[Job], meanwhile: object = None) -> Generator[Outcome, None, None]:
        return (self.outcome(job) for job in jobs)

    def _judge(self, case: Case, judge: Tool | None = None) -> Outcome:
        self._require_unspoiled()
        self.last_error = None
        if self._target.mode is not Mode.INTERPRETER:
            return self._run(case, judge)
        # A process that interprets cannot compile, so a verdict that only the compiler can give still needs a child.
        interpreted = None if expects_compile_error(case, self._target) else self._run(case, judge)
        asks_the_compiler = case.ir or case.resources or case.raises
        if interpreted and not (needs_confirming(interpreted) and (asks_the_compiler or interpreted.reason)):
            gap = NotChecked("not-compiled", "that the kernels compile", check=COMPILE)
            return replace(interpreted, unchecked=(*interpreted.unchecked, gap))
        [outcome] = self._compiler_slot().perform([Request(Task.CONFIRM, case, interpreted)])
        return confirmed(interpreted, outcome, case)

    def _require_unspoiled(self) -> None:
        if self._spoiled:
            raise CannotRun("a device fault has spoiled this process; run without --spec-in-process to go on after one")

    def _run(self, case: Case, judge: Tool | None) -> Outcome:
        # Only where the case reads what it prints: a debugger needs the real streams.
        listens = case.raises or any(
            "stdout" in free_names(each.text) for each in (*case.asserts, *case.expect.values())
        )
        capture = Capture.on_new_files() if listens else Capture()
        context = Context(self._target, self._target, self._settings, capture, keep_error=self._keep)
        try:
            with capture.redirected() if listens else nullcontext(), _lent_to_a_case(self._target, case.env):
                outcome = tasks.perform(Request(Task.RUN, case, tool=judge), context)
        finally:
            capture.close()
        self._spoiled = outcome.spoils_process
        return outcome

    def _keep(self, error: BaseException) -> None:
        self.last_error = error

    def _compiler_slot(self) -> ChildSlot:
        if self._compiler is None:
            self._servers = ForkServers(replace(self._settings, target=INTERPRETER))
            self._servers.machine.result()
            briefing = replace(briefing_as_of_now(self._settings), runs_on=CONFIRMING_COMPILER, target=self._target)
            self._compiler = ChildSlot(self._servers.full, briefing)
        return self._compiler

    def close(self) -> None:
        if self._compiler and self._servers:
            self._compiler.close()
            self._servers.close()
            self._compiler = None


def _choose(target: Target | None) -> Target:
    import torch

    if target and target.mode is not Mode.GPU:
        return target
    if torch.cuda.is_available():
        return GPU
    require_no_gpu_is_missed(target, torch_is_built_for(), why_torch_has_no_gpu)
    return INTERPRETER


def _enter(target: Target) -> Target:
    if target.mode is not Mode.INTERPRETER:
        if "triton" in sys.modules:  # so that a knob which a conftest has set is among those kept
            importlib.import_module("specrun.backends.triton.settings")
        with switches.kept():
            return tasks.enter(target)
    # Imported as the user's other tests would: the backend interprets also what was made for the compiler.
    import torch
    import triton

    return replace(target, triton=triton.__version__, torch=str(torch.__version__))


@contextmanager
def _lent_to_a_case(target: Target, variables: Mapping[str, str]) -> Iterator[None]:
    """Afterwards, the user's other tests find Triton and the environment as they were."""
    from specrun.backends.triton import settings

    with switches.kept():
        os.environ.pop("TRITON_INTERPRET", None)
        if target.mode is Mode.INTERPRETER:
            os.environ["TRITON_INTERPRET"] = "1"
        if variables:
            os.environ.update(variables)
            settings.read_environment()
        yield
