"""Runs cases in children, side by side and ahead of the caller, who still gets each outcome when it asks."""

import math
import sys
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import partial

from specrun.model.case import Case
from specrun.model.outcome import Outcome
from specrun.model.settings import Settings
from specrun.model.target import Mode, Target
from specrun.pool import hardware
from specrun.pool.ahead import CompileAhead
from specrun.pool.backlog import Backlog, Job
from specrun.pool.fork_servers import ForkServers, Machine, briefing_as_of_now, in_background, with_environment
from specrun.pool.messages import CannotRun
from specrun.pool.processes import Meanwhile
from specrun.pool.runner import Runner
from specrun.search.sweep import Sweeper
from specrun.subjects.context import HelpWanted

RUNNERS_PER_GPU, RUNNERS_PER_LARGE_GPU = 4, 8
LARGE_GPU = 30 * 2**30  # bytes; each runner keeps about half a gigabyte of them
OPENING_AT_ONCE = 2  # a driver opens a GPU for one process after another, but lets none go on before all are done
CASES_PER_RUNNER = {Mode.GPU: 24, Mode.INTERPRETER: 12, Mode.COMPILE: 2}  # fewer do not repay starting a child
VARIED_WEIGHT = 12  # a case with `vary` is the work of so many others
EXPLORED_WEIGHT = 100


class Pool:
    def __init__(self, servers: ForkServers, expected_cases: int, settings: Settings | None = None) -> None:
        """`settings` stand in for those of the servers, and name the same target."""
        self._servers, self._settings = servers, settings or servers.settings
        self._briefing = briefing_as_of_now(self._settings)
        self._processes = self._settings.jobs or hardware.processes()
        self._backlog, self._sweeper = Backlog(), Sweeper(self._settings, self._foresee)
        self._target: Future[Target] = Future()
        self._lock, self._candidates = threading.Lock(), 0
        self.ahead = servers.compiled
        self._compilers: CompileAhead | None = None
        in_background(self._start_runners, expected_cases)

    def plan(self, jobs: Sequence[Job]) -> None:
        """Jobs that will be asked for, in that order."""
        self._backlog.add(jobs)

    def compile_ahead(self, jobs: Sequence[Job]) -> None:
        if self._processes > 1 and (self._settings.target is None or self._settings.target.mode is Mode.GPU):
            if self._compilers:
                self._compilers.closed = True
            self._compilers = CompileAhead(self._servers, self._briefing, self._target, jobs)
            self._compilers.start(self._processes - 1)

    @contextmanager
    def _foresee(self, cases: list[Case]) -> Iterator[None]:
        """On one runner's share of the cores."""
        jobs = [Job(partial(replace, case)) for case in cases]
        compilers = CompileAhead(self._servers, self._briefing, self._target, jobs)
        compilers.start(self._processes // max(1, self._candidates) - 1)
        try:
            yield
        finally:
            compilers.closed = True

    def target(self) -> Target:
        return self._target.result()

    def outcome(self, job: Job, meanwhile: Meanwhile | None = None) -> Outcome:
        return self._backlog.outcome(job, meanwhile)

    def run(self, jobs: Sequence[Job], meanwhile: Meanwhile | None = None) -> Iterator[Outcome]:
        """For tools that need many runs: the outcome of each job, in order. It may be called again and again."""
        if len(jobs) > 1:
            self.compile_ahead(jobs[1:])
        self.plan(jobs)
        return (self._backlog.outcome(job, meanwhile) for job in jobs)

    def reserved(self) -> AbstractContextManager[None]:
        """Keeps every runner for `run_first`, whose time is then not spent on waiting for other cases."""
        return self._backlog.reserved()

    def run_first(self, jobs: Sequence[Job], meanwhile: Meanwhile | None = None) -> Generator[Outcome, None, None]:
        """Likewise, ahead of all that was planned. Closing it drops the jobs that have not been asked for."""
        waiting = deque(jobs)
        self._backlog.add_urgent(jobs)
        try:
            while waiting:
                yield self._backlog.outcome(waiting.popleft(), meanwhile)
        finally:
            self._backlog.drop(waiting)

    def close(self) -> None:
        """Ends the children that run cases, busy ones too."""
        self._backlog.close()
        if self._compilers:
            self._compilers.closed = True

    def _start_runners(self, cases: int) -> None:
        try:
            machine = self._servers.machine.result()
        except BaseException as error:
            self._fail(error)
            return
        self._add_runners(machine, self._settings.runners or runner_count(machine, self._processes, cases))

    def _send_helpers(self, wanted: HelpWanted) -> None:
        """Idle runners, and new ones up to as many as a long run would have."""
        machine = self._servers.machine.result()
        most = self._settings.runners or runner_count(machine, self._processes, sys.maxsize)
        if most > 1:
            with_work = self._backlog.add_help_wanted(wanted._replace(helpers=min(wanted.helpers, most - 1)))
            self._add_runners(machine, min(most, with_work))

    def _add_runners(self, machine: Machine, count: int) -> None:
        """Until there are so many."""
        with self._lock:
            numbers = range(self._backlog.takers, count)
            self._candidates += len(numbers)
            self._backlog.takers += len(numbers)
        turns = threading.Semaphore(max(OPENING_AT_ONCE, machine.gpus) if machine.target.mode is Mode.GPU else count)
        for number in numbers:
            in_background(self._start_runner, machine, number, count, turns)

    def _start_runner(self, machine: Machine, number: int, count: int, turns: threading.Semaphore) -> None:
        position = self._settings.first_gpu + number
        device = hardware.device_first(self._briefing.environment, machine.target.kind, machine.gpus, position)
        briefing = replace(self._briefing, runs_on=machine.target, threads=max(1, min(4, self._processes // count)))
        briefing = with_environment(briefing, device)
        try:
            with turns:
                if self._backlog.closed and self._target.done():
                    return
                runner = Runner(self._servers.full, briefing, self._backlog, self._sweeper, self._send_helpers)
        except BaseException as error:
            with self._lock:  # a GPU that admits only one process still has its one runner
                self._candidates -= 1
                if not self._candidates or not isinstance(error, CannotRun):
                    self._fail(error)
            return
        with suppress(InvalidStateError):
            self._target.set_result(runner.target)
        try:
            runner.work()
        except BaseException as error:
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        with suppress(InvalidStateError):
            self._target.set_exception(error)
        self._backlog.close(error)


def weight_of(jobs: Iterable[Job]) -> int:
    """How many cases a pool should expect."""
    return sum(VARIED_WEIGHT if job.varies else 1 for job in jobs)


def runner_count(machine: Machine, processes: int, cases: int) -> int:
    mode = machine.target.mode
    worth_it = math.ceil(cases / CASES_PER_RUNNER[mode])
    if mode is not Mode.GPU:
        return max(1, min(processes, worth_it))
    per_gpu = RUNNERS_PER_LARGE_GPU if machine.gpu_memory >= LARGE_GPU else RUNNERS_PER_GPU
    # Every GPU gets a runner; further ones only while they leave half of the cores to the compilers.
    return max(1, min(machine.gpus, cases), min(per_gpu * machine.gpus, processes // 2, worth_it))
