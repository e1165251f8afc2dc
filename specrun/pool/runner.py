"""One of the lines of children in which cases run side by side."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from specrun.conditions.rules import first_applying, outcome_by_skip, unconfirmed
from specrun.model.case import Case
from specrun.model.outcome import STRAYS, Kind, Outcome, Verdict
from specrun.model.target import Mode, Target
from specrun.pool.abridging import abridged
from specrun.pool.backlog import Backlog, Job
from specrun.pool.messages import Briefing, CannotRun, Request, Task
from specrun.pool.processes import ForkServerProcess, Meanwhile, SendHelpers, do_nothing
from specrun.pool.settings import CONFIRMING_COMPILER
from specrun.pool.slot import ChildSlot
from specrun.search.overtime import lacked_time
from specrun.search.sweep import Sweeper
from specrun.subjects.context import HelpWanted

# Quick cases travel together, up to so many seconds and cases, so that a child never waits for the caller.
BATCH = (0.05, 8)
INTERPRETER_BATCH = (0.2, 32)  # a runner's two children take turns, and each turn starts with cold CPU caches
LONGEST_TURN = 0.4  # seconds for which a slow case may hold back the interpreted ones before it

Deliver = Callable[[Job, Outcome], None]


class Runner:
    def __init__(
        self,
        server: ForkServerProcess,
        briefing: Briefing,
        backlog: Backlog,
        sweeper: Sweeper,
        send_helpers: SendHelpers,
    ) -> None:
        self._backlog, self._sweeper = backlog, sweeper
        self._running = ChildSlot(server, briefing, send_helpers)
        self.target = self._running.child().runs_on
        self._is_alone = False
        self._running.make_room = self._alone
        self._compiler = ChildSlot(server, replace(briefing, runs_on=CONFIRMING_COMPILER, target=self.target))

    def work(self) -> None:
        seconds, most = INTERPRETER_BATCH if self.target.mode is Mode.INTERPRETER else BATCH
        size = 1
        try:
            while jobs := self._backlog.take(size):
                if isinstance(jobs, HelpWanted):
                    self._help(jobs)
                    continue
                started = time.monotonic()
                self._run(jobs)
                self._backlog.rest()
                fitting = seconds * len(jobs) / (time.monotonic() - started)
                size = max(1, min(most, 2 * size, int(fitting)))
        finally:
            self._running.close()
            self._compiler.close()

    def _help(self, wanted: HelpWanted) -> None:
        request = Request(Task.RUN, wanted.case, tool=wanted.tool)
        next(self._running.perform([request], meanwhile=self._stop_if_closed))
        self._backlog.rest()

    def _run(self, jobs: list[Job]) -> None:
        cases = {}
        for job in jobs:
            if skipped := outcome_by_skip(case := job.build(), self.target):
                self._backlog.finish(job, skipped)
                continue
            cases[job] = case
            if case.vary:  # its other sizes are not to wait for the cases after it
                self._run_together(cases)
                cases = {}
        self._run_together(cases)

    def _run_together(self, cases: dict[Job, Case]) -> None:
        need_more_runs = {}  # which must wait until the children are done with these cases

        def deliver(job: Job, outcome: Outcome) -> None:
            if outcome.was_short_of_memory or cases[job].vary or lacked_time(outcome):
                need_more_runs[job] = outcome
            else:
                self._finish(job, cases[job], outcome)

        self._judge(cases, deliver)
        for job, outcome in need_more_runs.items():
            self._finish(job, cases[job], self._with_all_memory(job, cases[job], outcome))

    def _finish(self, job: Job, case: Case, outcome: Outcome) -> None:
        def run(resized: Case) -> Outcome:
            return self._with_all_memory(job, resized, self._outcome(job, resized))

        self._backlog.finish(job, abridged(self._sweeper.finish(case, job.resize, outcome, self.target, run)))

    def _with_all_memory(self, job: Job, case: Case, outcome: Outcome) -> Outcome:
        """Runs a case again that was short of memory, which may have been another runner's."""
        if not outcome.was_short_of_memory or self._backlog.takers == 1:
            return outcome
        with self._alone():
            return self._outcome(job, case)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        was_alone, self._is_alone = self._is_alone, True
        try:
            with nullcontext() if was_alone else self._backlog.alone():
                yield
        finally:
            self._is_alone = was_alone

    def _outcome(self, job: Job, case: Case) -> Outcome:
        outcomes: dict[Job, Outcome] = {}
        self._judge({job: case}, outcomes.__setitem__)
        return outcomes[job]

    def _judge(self, cases: dict[Job, Case], deliver: Deliver) -> None:
        for job in (job for job in cases if job.tool):
            slot = self._compiler if job.confirms else self._running
            deliver(*next(self._performed(slot, {job: Request(Task.RUN, cases[job], tool=job.tool)})))
        cases = {job: case for job, case in cases.items() if not job.tool}
        if self.target.mode is Mode.INTERPRETER:
            self._interpret(cases, deliver)
            return
        runs = {job: Request(Task.RUN, case, tool=job.judge) for job, case in cases.items()}
        faulted = {}
        for job, outcome in self._performed(self._running, runs):
            if not job.judge and _has_a_stray_fault(outcome):
                faulted[job] = outcome
            else:
                deliver(job, outcome)
        asked = {job: Request(Task.LOCATE, cases[job], outcome) for job, outcome in faulted.items()}
        for job, located in self._performed(self._running, asked):
            deliver(job, _with_its_line(faulted[job], located))

    def _interpret(self, cases: dict[Job, Case], deliver: Deliver) -> None:
        """The compiler gets its turn after the last case, or sooner if the interpreter takes long."""
        waiting: dict[Job, Outcome | None] = {
            job: None for job, case in cases.items() if expects_compile_error(case, self.target)
        }
        due = time.monotonic() + LONGEST_TURN

        def confirm_waiting() -> None:
            asked = {job: Request(Task.CONFIRM, cases[job], waiting.pop(job)) for job in cases if job in waiting}
            for job, outcome in self._performed(self._compiler, asked):
                deliver(job, confirmed(asked[job].earlier, outcome, cases[job]))

        def confirm_if_due() -> None:
            nonlocal due
            if waiting and time.monotonic() > due:
                confirm_waiting()
                due = time.monotonic() + LONGEST_TURN

        runs = {job: Request(Task.RUN, case, tool=job.judge) for job, case in cases.items() if job not in waiting}
        for job, outcome in self._performed(self._running, runs, confirm_if_due):
            if needs_confirming(outcome):
                waiting[job] = outcome
            else:
                deliver(job, outcome)
        confirm_waiting()

    def _performed(
        self, slot: ChildSlot, requests: dict[Job, Request], meanwhile: Meanwhile = do_nothing
    ) -> Iterator[tuple[Job, Outcome]]:
        def unless_closed() -> None:
            self._stop_if_closed()
            meanwhile()

        outcomes = slot.perform(list(requests.values()), meanwhile=unless_closed)
        for job in requests:
            job.running, job.doing = True, slot.doing
            outcome = next(outcomes)
            job.running = False
            yield job, outcome

    def _stop_if_closed(self) -> None:
        if self._backlog.closed:
            raise CannotRun("the run was stopped")


def _has_a_stray_fault(outcome: Outcome) -> bool:
    """The process has lost its GPU by then, so another must look for the access."""
    return outcome.spoils_process and any(each.kind is Kind.FAULT and not each.is_refusal for each in outcome.findings)


def _with_its_line(faulted: Outcome, located: Outcome) -> Outcome:
    """The fault stays among the findings, where an xfail may look for it."""
    if not located.findings or located.findings[0].kind not in STRAYS:
        return faulted
    (fault, *rest), (stray, *others) = faulted.findings, located.findings
    hints = (*stray.hints, *(each for each in fault.hints if each.code != "use-interpreter"))
    check = fault.check if fault.change and fault.change.probe else stray.check
    findings = (replace(stray, check=check, hints=hints), *others, replace(fault, hints=()), *rest)
    return replace(faulted, findings=findings)


def expects_compile_error(case: Case, target: Target) -> bool:
    rule = first_applying(case.raises, case, target)
    return bool(rule and rule.expects_compile_error)


def needs_confirming(interpreted: Outcome) -> bool:
    ran = interpreted.verdict in (Verdict.PASSED, Verdict.FAILED)
    return ran or (interpreted.verdict is Verdict.SKIPPED and interpreted.launches > 0)


def confirmed(interpreted: Outcome | None, outcome: Outcome, case: Case) -> Outcome:
    """A call that dies or hangs only where its kernels do not run has shown nothing by that."""
    if interpreted and case.call and outcome.verdict in (Verdict.CRASHED, Verdict.TIMEOUT):
        return unconfirmed(interpreted, case, outcome.findings[0].message)
    return outcome
