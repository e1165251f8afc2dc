"""Compiles cases into Triton's cache before a GPU child gets to them. A miss costs time, never a verdict."""

import heapq
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace

from specrun.backends.compile_workers import Compiled
from specrun.conditions.rules import outcome_by_skip
from specrun.model.outcome import Verdict
from specrun.model.target import Mode, Target
from specrun.pool.backlog import Job
from specrun.pool.fork_servers import ForkServers, in_background
from specrun.pool.messages import Briefing, CannotRun, Request, Task
from specrun.pool.slot import ChildSlot

BATCH = 2
LONGEST_SECONDS = 120.0
HEAD_START = 200  # cases, for the first one of an entry


class CompileAhead:
    def __init__(self, servers: ForkServers, briefing: Briefing, target: "Future[Target]", jobs: Sequence[Job]) -> None:
        self._servers, self._briefing, self._target, self._jobs = servers, briefing, target, jobs
        self._lock = threading.Lock()
        self._order = iter(compiling_order(jobs))
        self._need_torch: list[int] = []  # a heap of positions
        self.closed = False

    def start(self, processes: int) -> "list[Future[None]]":
        return [in_background(self._work, number == 0) for number in range(min(processes, len(self._jobs)))]

    def _work(self, is_first: bool) -> None:
        early = self._servers.scouted.result()
        gpu = Target(Mode.GPU, "cuda", early[0].arch, gpus=len(early)) if early else self._target.result()
        if gpu.mode is not Mode.GPU:
            return
        briefing = replace(self._briefing, runs_on=replace(gpu, mode=Mode.COMPILE), in_background=True)
        has_light = self._servers.light and not self._servers.fingerprint.exception()
        light = ChildSlot(self._servers.light, briefing) if self._servers.light and has_light else None
        full = ChildSlot(self._servers.full, briefing)
        try:
            with suppress(CannotRun):
                if is_first and light and not self._target.done():
                    list(light.perform([Request(Task.COMPILE_SELF_TEST, self._jobs[0].build())], LONGEST_SECONDS))
                self._compile(light, full)
        finally:
            for slot in filter(None, (light, full)):
                slot.close()

    def _compile(self, light: ChildSlot | None, full: ChildSlot) -> None:
        while not self.closed:
            if self._target.done() and self._target.result().mode is not Mode.GPU:
                return
            if self._servers.machine.done() and (positions := self._take(self._earliest_needing_torch, 1)):
                self._perform(full, Task.COMPILE_AHEAD, positions)
            elif positions := self._take(self._following, BATCH):
                self._compile_lightly(light, positions)
            elif self._need_torch:
                self._servers.machine.result()
            else:
                return

    def _compile_lightly(self, light: ChildSlot | None, positions: list[int]) -> None:
        fitting = [position for position in positions if light and not self._jobs[position].build().call]
        done = self._perform(light, Task.COMPILE_WITHOUT_TORCH, fitting) if light and fitting else set()
        with self._lock:
            for position in set(positions) - done:
                heapq.heappush(self._need_torch, position)

    def _perform(self, slot: ChildSlot, task: Task, positions: list[int]) -> set[int]:
        """Returns the positions that need no further try."""
        target = replace(slot.child().runs_on, mode=Mode.GPU)
        cases = {position: self._jobs[position].build() for position in positions}
        requests = {
            position: Request(task, case) for position, case in cases.items() if not outcome_by_skip(case, target)
        }
        done = set(positions)
        for position, outcome in zip(requests, slot.perform(list(requests.values()), LONGEST_SECONDS), strict=True):
            if outcome.cache_misses:
                self._servers.compiled.add(Compiled(outcome.cache_misses, outcome.compile_seconds))
            if outcome.verdict is Verdict.SKIPPED:
                done.remove(position)
        return done

    def _take(self, source: Callable[[], int | None], most: int) -> list[int]:
        positions: list[int] = []
        with self._lock:
            while len(positions) < most and (position := source()) is not None:
                if not self._jobs[position].ever_taken:
                    positions.append(position)
        return positions

    def _following(self) -> int | None:
        return next(self._order, None)

    def _earliest_needing_torch(self) -> int | None:
        return heapq.heappop(self._need_torch) if self._need_torch else None


def compiling_order(jobs: Sequence[Job]) -> list[int]:
    """A new entry often needs a new launcher, which takes ten times as long as a kernel, and would hold up the end."""

    def turn(position: int) -> int:
        is_first_of_its_entry = position == 0 or jobs[position].entry != jobs[position - 1].entry
        return position - HEAD_START if is_first_of_its_entry else position

    return sorted(range(len(jobs)), key=turn)
