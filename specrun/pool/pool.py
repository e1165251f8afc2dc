"""Runs cases in children, side by side and ahead of the caller, who still gets each outcome when it asks."""

import math
import threading
from collections.abc import Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import replace

from specrun.model.outcome import Outcome
from specrun.model.target import Mode, Target
from specrun.pool import hardware
from specrun.pool.ahead import CompileAhead
from specrun.pool.backlog import Backlog, Job
from specrun.pool.lane import Lane
from specrun.pool.messages import CannotRun
from specrun.pool.parents import Engine, Parents, briefing_as_of_now, in_background, with_environment

LANES_PER_GPU, LANES_PER_LARGE_GPU = 4, 8
LARGE_GPU = 30 * 2**30  # bytes; each lane keeps about half a gigabyte of them
OPENING_AT_ONCE = 2  # a driver opens a GPU for one process after another, but lets none go on before all are done
CASES_PER_LANE = {Mode.GPU: 24, Mode.INTERPRETER: 12, Mode.COMPILE: 2}  # fewer do not repay starting a child


class Pool:
    def __init__(self, parents: Parents, expected_cases: int) -> None:
        self._parents, self._settings = parents, parents.settings
        self._briefing = briefing_as_of_now(self._settings)
        self._processes = self._settings.jobs or hardware.processes()
        self._backlog = Backlog()
        self._target: Future[Target] = Future()
        self._lock, self._candidates = threading.Lock(), 0
        self.ahead: CompileAhead | None = None
        in_background(self._open_lanes, expected_cases)

    def plan(self, jobs: Sequence[Job]) -> None:
        """Jobs that will be asked for, in that order."""
        self._backlog.add(jobs)

    def compile_ahead(self, jobs: Sequence[Job]) -> None:
        if self._processes > 1 and (self._settings.target is None or self._settings.target.mode is Mode.GPU):
            self.ahead = CompileAhead(self._parents, self._briefing, self._target, jobs)
            self.ahead.start(self._processes - 1)

    def target(self) -> Target:
        return self._target.result()

    def outcome(self, job: Job) -> Outcome:
        return self._backlog.outcome(job)

    def close(self) -> None:
        """Idle children end at once; a busy one when its parent is stopped, or its case is done."""
        self._backlog.close()
        if self.ahead:
            self.ahead.closed = True

    def _open_lanes(self, cases: int) -> None:
        try:
            engine = self._parents.engine.result()
        except BaseException as error:
            self._fail(error)
            return
        count = self._candidates = self._settings.runners or lane_count(engine, self._processes, cases)
        turns = threading.Semaphore(max(OPENING_AT_ONCE, engine.gpus) if engine.target.mode is Mode.GPU else count)
        for number in range(count):
            in_background(self._lane, engine, number, count, turns)

    def _lane(self, engine: Engine, number: int, count: int, turns: threading.Semaphore) -> None:
        position = self._settings.first_gpu + number
        device = hardware.device_first(self._briefing.environment, engine.target.kind, engine.gpus, position)
        briefing = replace(self._briefing, engine=engine.target, threads=max(1, min(4, self._processes // count)))
        briefing = with_environment(briefing, device)
        try:
            with turns:
                if self._backlog.closed and self._target.done():
                    return
                lane = Lane(self._parents.full, briefing, self._backlog, lanes=count)
        except BaseException as error:
            with self._lock:  # a GPU that admits only one process still has its one lane
                self._candidates -= 1
                if not self._candidates or not isinstance(error, CannotRun):
                    self._fail(error)
            return
        with suppress(InvalidStateError):
            self._target.set_result(lane.target)
        try:
            lane.work()
        except BaseException as error:
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        with suppress(InvalidStateError):
            self._target.set_exception(error)
        self._backlog.close(error)


def lane_count(engine: Engine, processes: int, cases: int) -> int:
    mode = engine.target.mode
    worth_it = math.ceil(cases / CASES_PER_LANE[mode])
    if mode is not Mode.GPU:
        return max(1, min(processes, worth_it))
    per_gpu = LANES_PER_LARGE_GPU if engine.gpu_memory >= LARGE_GPU else LANES_PER_GPU
    # Every GPU gets a lane; further ones only while they leave half of the cores to the compilers.
    return max(1, min(engine.gpus, cases), min(per_gpu * engine.gpus, processes // 2, worth_it))
