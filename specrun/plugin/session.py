"""Ties a pytest session that has met a spec to the pool that runs its cases."""

import atexit
import gc
import math
import os
import time
from collections.abc import Generator
from dataclasses import replace
from types import TracebackType
from typing import Any

import pytest

from specrun.model.options import is_exploring
from specrun.model.outcome import Outcome, Verdict
from specrun.model.settings import Settings
from specrun.plugin.items import CaseItem
from specrun.plugin.progress import Progress
from specrun.plugin.root import project_root
from specrun.plugin.summary import Summary, digest
from specrun.pool import hardware
from specrun.pool.backlog import Job
from specrun.pool.fork_servers import ForkServers
from specrun.pool.in_process import InProcess
from specrun.pool.messages import CannotRun
from specrun.pool.pool import EXPLORED_WEIGHT, Pool, weight_of
from specrun.pool.settings import settings_from
from specrun.search.budget import TimeBudget
from specrun.util.tracebacks import chain


class Session:
    def __init__(self, config: pytest.Config) -> None:
        self._config, option = config, config.option
        self._in_process = option.spec_in_process or config.getoption("usepdb", False)
        self._idle = option.collectonly or config.getoption("setuponly", False) or config.getoption("setupplan", False)
        self._servers: ForkServers | None = None
        self._pool: Pool | InProcess | None = None
        self._trouble: CannotRun | None = None
        self._cases: list[CaseItem] = []
        self._budget: TimeBudget | None = None
        self._pid = os.getpid()
        self._started = time.perf_counter()
        self._xdist: dict[str, Any] | None = getattr(config, "workerinput", None)
        if not self._idle and not self._in_process:
            try:
                self._servers = ForkServers(self._settings())  # torch loads while pytest collects
            except CannotRun as error:
                self._trouble = error

    def _settings(self) -> Settings:
        config = self._config
        settings = settings_from(config.option, project_root(config), config.getini("specrun_level"))
        if not self._xdist:
            return settings
        # A worker knows only its next case, and shares the machine with the others.
        number, workers = self._share()
        jobs = max(1, (settings.jobs or hardware.processes()) // workers)
        return replace(settings, jobs=jobs, runners=1, first_gpu=number)

    def _share(self) -> tuple[int, int]:
        """This worker's number, and how many there are. One that replaces another has a number past the last."""
        if not self._xdist:
            return 0, 1
        workers = int(self._xdist["workercount"])
        return int("".join(filter(str.isdigit, self._xdist["workerid"])) or 0) % workers, workers

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        cases = self._cases = [item for item in session.items if isinstance(item, CaseItem)]
        if not cases or self._idle:
            return
        if len(cases) == len(session.items) and not self._in_process:
            # No test runs in this process, so Python's last search for garbage, up to a second, has nothing to find.
            atexit.register(gc.freeze)
        if is_exploring(self._config.option):
            # Hand-written tests have their own part of the time. A worker of xdist gets its share of the cases.
            seconds = self._config.option.spec_explore_time
            seconds = seconds and seconds * len(cases) / len(session.items)
            self._budget = TimeBudget(seconds, math.ceil(len(cases) / self._share()[1]))
        try:
            self._pool = self._open_pool(cases)
            if summary := Summary.of(self._config):
                summary.begin(self._pool.target(), time.perf_counter() - self._started)
        except CannotRun as error:
            self._trouble = error
            if not self._xdist:
                raise pytest.UsageError(str(error)) from None

    def _open_pool(self, cases: list[CaseItem]) -> Pool | InProcess:
        if self._trouble:
            raise self._trouble
        if self._servers is None:
            return InProcess(self._settings())
        # What pytest itself may skip runs only when pytest asks for it.
        jobs = [
            case.job
            for case in cases
            if not any(mark.name in ("skip", "skipif", "xfail") for mark in case.iter_markers())
        ]
        weight = EXPLORED_WEIGHT * len(cases) if self._budget else weight_of(case.job for case in cases)
        pool, (number, workers) = Pool(self._servers, weight), self._share()
        pool.compile_ahead(jobs[number::workers])
        if not self._xdist:
            pool.plan(jobs)
        return pool

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        """A case has a process of its own already, so `--forked` is only for the other tests."""
        option = self._config.option
        if not isinstance(item, CaseItem) or self._in_process or not getattr(option, "forked", False):
            return (yield)
        option.forked = False
        try:
            return (yield)
        finally:
            option.forked = True

    def outcome(self, job: Job, name: str) -> Outcome:
        if os.getpid() != self._pid and not self._in_process:  # the threads that run cases did not come along
            raise CannotRun("another plugin has forked pytest for this case, which runs in a child process anyway")
        if self._pool is None:
            raise self._trouble or CannotRun("specrun has not started")
        if isinstance(self._pool, InProcess):
            return self._pool.outcome(job)
        return self._pool.outcome(job, Progress(self._config, name, job))

    def explored(self, item: CaseItem, outcome: Outcome) -> Outcome:
        """Each search uses every runner, so that one case alone has all cores too."""
        if self._budget is None or self._pool is None:
            return outcome
        from specrun.tools.explore.specs import explored

        item.job.doing = lambda: "being explored"
        progress = Progress(self._config, item.nodeid, item.job)
        return explored(
            item.ref, item.job.build(), outcome, self._pool, self._settings(), self._budget, progress
        ).outcome

    def debuggable_traceback(self) -> TracebackType | None:
        """So that `--pdb` stops where the kernel or the spec raised."""
        error = self._pool.last_error if isinstance(self._pool, InProcess) else None
        return chain(error)[-1].__traceback__ if error else None

    @pytest.hookimpl(wrapper=True, tryfirst=True)  # so that it has the last word, after pytest's marks
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, CaseItem):
            report.specrun_is_case = True  # type: ignore[attr-defined]
        if isinstance(item, CaseItem) and (outcome := item.outcome):
            item.outcome = None
            if outcome.verdict is Verdict.ERROR and hasattr(report, "wasxfail"):  # no xfail covers a faulty spec
                del report.wasxfail
                report.outcome = "failed"
            report.duration = outcome.seconds  # not how long pytest waited for it
            report.specrun = digest(outcome, report)  # type: ignore[attr-defined]
            if isinstance(report.longrepr, tuple):  # a skip: point at the spec, not at this plugin
                report.longrepr = (item.ref.at.file, item.ref.at.line, report.longrepr[2])
        return report

    def pytest_keyboard_interrupt(self) -> None:
        """Other runners may be further on than the case that pytest waits for."""
        if summary := Summary.of(self._config):
            summary.running |= {case.nodeid: None for case in self._cases if case.job.running}
            outcomes = {case.nodeid: case.job.outcome for case in self._cases}
            summary.unreported = {name: each for name, each in outcomes.items() if each and each.verdict.is_failure}

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        summary = Summary.of(self._config)
        if summary and self._pool and self._pool.ahead:
            summary.compiled_ahead = (self._pool.ahead.kernels, self._pool.ahead.seconds)
        if self._pool:
            self._pool.close()
        if self._servers:
            self._servers.stop()

    def pytest_unconfigure(self) -> None:
        if self._servers:
            self._servers.close()
