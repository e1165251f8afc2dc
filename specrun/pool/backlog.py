"""The cases that wait for a child, in the order in which the caller will ask for them."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from specrun.model.case import Case, Resize
from specrun.model.outcome import Outcome
from specrun.pool.processes import Meanwhile
from specrun.subjects.context import HelpWanted, Tool

AHEAD_OF_CALLER = 256  # outcomes that may wait to be asked for
_LOOK_SECONDS = 0.05


class Job:
    """A case that is rendered only when a child is about to need it. Without `resize`, no other size is tried.

    A `tool` runs in the child in place of the case's checks, and the compiler does not confirm what it says.
    With `confirms`, it runs in the child that compiles behind the interpreter instead.
    A `judge` also runs in place of the checks, but its outcome is confirmed like theirs.
    """

    __slots__ = (
        "build",
        "confirms",
        "doing",
        "entry",
        "ever_taken",
        "judge",
        "outcome",
        "resize",
        "running",
        "taken",
        "tool",
        "varies",
    )

    def __init__(
        self,
        build: Callable[[], Case],
        resize: Resize | None = None,
        tool: Tool | None = None,
        confirms: bool = False,
        judge: Tool | None = None,
        varies: bool = False,
        entry: str = "",
    ) -> None:
        self.varies, self.entry = varies, entry
        self.build, self.resize, self.tool, self.confirms, self.judge = build, resize, tool, confirms, judge
        self.taken = self.ever_taken = self.running = False
        self.doing: Callable[[], str] = lambda: "waiting for its turn"
        self.outcome: Outcome | None = None

    def case_behind(self, outcome: Outcome) -> Case:
        """The case as it was when the outcome's findings were made."""
        if outcome.neighbour:
            return outcome.neighbour
        return self.resize(outcome.sizes).case if self.resize and outcome.sizes else self.build()


class Backlog:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._finished = threading.Condition()
        self._waiting: deque[Job] = deque()
        self._urgent: deque[Job] = deque()  # these go first, however far ahead the others have run
        self._help_wanted: deque[HelpWanted] = deque()  # once for each helper; for takers with nothing else to do
        self._wanted: Job | None = None
        self._unclaimed = 0  # taken, and not yet handed to the caller
        self.takers = 0
        self._busy = 0
        self._started = self._alone = self._reserved = False
        self.closed = False
        self._error: BaseException | None = None

    def add(self, jobs: Iterable[Job]) -> None:
        with self._changed:
            self._waiting.extend(jobs)
            self._changed.notify_all()

    def add_urgent(self, jobs: Iterable[Job]) -> None:
        """They go before all that wait, since whoever adds them has put another batch on hold."""
        with self._changed:
            self._urgent.extendleft(reversed(list(jobs)))
            self._changed.notify_all()

    def add_help_wanted(self, wanted: HelpWanted) -> int:
        """Returns how many takers would now have work."""
        with self._changed:
            self._help_wanted += [wanted] * wanted.helpers
            self._changed.notify_all()
            return self._busy + wanted.helpers

    def drop(self, jobs: Iterable[Job]) -> None:
        """Urgent jobs that will not be asked for after all."""
        with self._changed:
            for job in jobs:
                if job.taken:
                    self._unclaimed -= 1
                elif job in self._urgent:
                    self._urgent.remove(job)
            self._changed.notify_all()

    def outcome(self, job: Job, meanwhile: Meanwhile | None = None) -> Outcome:
        """Nothing runs before the first call: until then the caller may be using the GPU itself."""
        with self._changed:
            if not job.taken:
                self._wanted = job
            if not job.taken or not self._started or self._unclaimed >= AHEAD_OF_CALLER:
                self._started = True
                self._changed.notify_all()
        while not self._wait_for(job, _LOOK_SECONDS if meanwhile else None):
            if meanwhile:
                meanwhile()
        if job.outcome is None:
            assert self._error
            raise self._error
        outcome, job.outcome = job.outcome, None
        with self._changed:
            self._unclaimed -= 1
            job.taken = False  # asked for again, it runs again
            if self._unclaimed >= AHEAD_OF_CALLER - 1:
                self._changed.notify_all()
        return outcome

    def _wait_for(self, job: Job, seconds: float | None) -> bool:
        with self._finished:
            return bool(self._finished.wait_for(lambda: job.outcome or self._error, seconds))

    def take(self, most: int) -> list[Job] | HelpWanted:
        """Blocks until there is work; empty once the backlog is closed. Call `rest` when the jobs are done."""
        with self._changed:
            self._changed.wait_for(lambda: self.closed or (not self._alone and (self._has_work() or self._may_help())))
            if self.closed:
                return []
            self._busy += 1
            if not self._has_work():
                return self._help_wanted.pop()  # the latest, as the others' cases may have ended
            # Half of a fair share, so that no taker stands idle while another holds a queue.
            most = max(1, min(most, min(len(self._waiting), AHEAD_OF_CALLER) // (2 * self.takers)))
            jobs = [self._wanted] if self._wanted else []
            if self._urgent:  # one at a time, so that they spread over all takers
                jobs, most = jobs or [self._urgent[0]], 1
            for queue in (self._urgent, self._waiting):
                if jobs and jobs[0] in queue:
                    queue.remove(jobs[0])
            self._wanted = None
            while len(jobs) < most and self._may_run_ahead():
                jobs.append(self._waiting.popleft())
            for job in jobs:
                job.taken = job.ever_taken = True
            self._unclaimed += len(jobs)
            return jobs

    def _has_work(self) -> bool:
        return bool(self._wanted or self._urgent) or self._may_run_ahead()

    def _may_help(self) -> bool:
        return bool(self._help_wanted) and not self._reserved

    def _may_run_ahead(self) -> bool:
        return self._started and not self._reserved and bool(self._waiting) and self._unclaimed < AHEAD_OF_CALLER

    def finish(self, job: Job, outcome: Outcome) -> None:
        with self._finished:
            job.outcome = outcome
            self._finished.notify_all()

    def rest(self) -> None:
        with self._changed:
            self._busy -= 1
            if self._alone or self._reserved:
                self._changed.notify_all()

    @contextmanager
    def reserved(self) -> Iterator[None]:
        """For the caller: waits until no taker is busy, and then lets them take only urgent jobs."""
        try:
            with self._changed:
                self._reserved = True
                self._changed.wait_for(lambda: self.closed or not self._busy)
            yield
        finally:
            with self._changed:
                self._reserved = False
                self._changed.notify_all()

    @contextmanager
    def alone(self) -> Iterator[None]:
        """For one who has taken jobs: waits until nobody else is busy, and keeps it so."""
        with self._changed:
            self._busy -= 1
            self._changed.notify_all()
            self._changed.wait_for(lambda: self.closed or not self._alone)
            self._alone = True
            self._changed.wait_for(lambda: self.closed or not self._busy)
        try:
            yield
        finally:
            with self._changed:
                self._alone = False
                self._busy += 1
                self._changed.notify_all()

    def close(self, error: BaseException | None = None) -> None:
        with self._changed:
            self.closed = True
            self._changed.notify_all()
        with self._finished:
            self._error = self._error or error
            self._finished.notify_all()
