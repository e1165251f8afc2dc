"""`--spec-explore` for hand-written tests, where the reports end up: under xdist, in the controller.

A finding fails the test that it started from, but the time can be shared fairly only once all tests have run. So the
reports of a parametrised test that launched a kernel and passed are held back. After the last test its neighbours run,
and then its reports go on, changed if there is a finding.
"""

import math
import os
import sys
import tempfile
import time
from collections.abc import Generator
from contextlib import suppress
from functools import partial
from typing import Any

import pytest

from specrun.model.outcome import Verdict
from specrun.parametrised.ruling import Ruling
from specrun.parametrised.runs import Invocation
from specrun.parametrised.search import ExploredTest, SearchTerms, SuiteSearch
from specrun.parametrised.summary import summary_lines
from specrun.plugin.known import audit_rules
from specrun.plugin.neighbours.rerun import node_of, parameters_of
from specrun.plugin.neighbours.serving import serve
from specrun.plugin.root import project_root
from specrun.pool.messages import CannotRun
from specrun.report import files
from specrun.util import machine
from specrun.util.environment import unaudited
from specrun.util.wording import counted, printable

BYTES_PER_WORKER = 2**31
QUIET_SECONDS = 30


def register(config: pytest.Config) -> None:
    config.pluginmanager.register(ParametrisedTests(), "specrun-parametrised")
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(NeighbourGate(config), "specrun-neighbours")


class ParametrisedTests:
    """Where tests run: marks the reports of those that have parameters."""

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if parameters_of(item):
            vars(report).update(specrun_node=node_of(item))
        return report


class _HeldBack(Exception):
    """Keeps a report from the other plugins."""


class NeighbourGate:
    def __init__(self, config: pytest.Config) -> None:
        rules = audit_rules(config)
        self._config, self._ruling = config, Ruling(project_root(config), rules, config.option)
        start = config.invocation_params
        self._invocation = Invocation(tuple(map(str, start.args)), str(start.dir), unaudited())
        self._held: dict[str, list[pytest.TestReport]] = {}  # by the test's id
        self._tests = self._cases = 0  # that have run
        self._summary: list[str] = []
        self._last_said = 0.0
        self._is_open = self._has_seen_a_launch = self._has_broken_down = False

    @pytest.hookimpl(specname="pytest_runtest_logreport", wrapper=True, tryfirst=True)
    def pytest_around_the_gate(self) -> Generator[None, Any, Any]:
        try:
            return (yield)
        except _HeldBack:
            return []

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, Any, Any]:
        """If a wrapper raises before it yields, the hook's implementations are not called."""
        if self._is_open:
            return (yield)
        self._has_seen_a_launch |= bool(getattr(report, "specrun_audit", None))
        if report.when == "call":
            self._cases += hasattr(report, "specrun_is_case")
            self._tests += not hasattr(report, "specrun_is_case")
        node = getattr(report, "specrun_node", "")
        if node in self._held and not report.passed:  # its teardown fails
            self._let_through(self._held.pop(node))
        elif node in self._held or _can_be_explored(report):
            self._held.setdefault(node, []).append(report)
            raise _HeldBack
        return (yield)

    def _let_through(self, reports: list[pytest.TestReport]) -> None:
        self._is_open = True
        try:
            for report in reports:
                self._config.hook.pytest_runtest_logreport(report=report)
        finally:
            self._is_open = False

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, Any, Any]:
        explored: dict[str, ExploredTest] = {}
        started = None
        try:
            result = yield
            if self._held:
                search, started = SuiteSearch(self._held, self._terms(session)), time.monotonic()
                explored = search.tests
                self._explore(search)
            return result
        finally:  # after Ctrl-C or -x too
            self._finish(explored, time.monotonic() - started if started else 0.0)

    def _terms(self, session: pytest.Session) -> SearchTerms:
        option, share = self._config.option, self._tests / (self._tests + self._cases)  # specs have had the rest
        workers = option.spec_jobs or max(1, int(min(machine.cores(), machine.free_memory() / BYTES_PER_WORKER)))
        most_failures = option.maxfail - session.testsfailed if option.maxfail else math.inf
        seconds = option.spec_explore_time and option.spec_explore_time * share
        return SearchTerms(option.spec_seed, seconds, workers, self._ruling.is_expected, most_failures)

    def _explore(self, search: SuiteSearch) -> None:
        self._say(f"trying the neighbours of {counted(len(self._held), 'test')} that passed")
        if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
            with suppress(RuntimeError):  # a test has cost this process its GPU
                torch.cuda.empty_cache()
        paths = {node.partition("::")[0] for node in self._held}
        named = tuple(os.path.relpath(path, self._invocation.folder) for path in sorted(paths))
        try:
            with tempfile.TemporaryDirectory(prefix="specrun-", ignore_cleanup_errors=True) as scratch:
                search.run(serve, self._invocation._replace(files=named, scratch=scratch), partial(self._show, search))
        except (CannotRun, OSError) as error:
            self._summary, self._has_broken_down = f"specrun: cannot explore: {error}".split("\n"), True

    def _show(self, search: SuiteSearch) -> None:
        if time.monotonic() >= self._last_said + QUIET_SECONDS:
            tests = search.tests.values()
            tried, failed = sum(len(each.verdicts) for each in tests), sum(each.has_failed for each in tests)
            self._say(f"{counted(tried, 'neighbour')} so far; {counted(failed, 'test')} with a finding")

    def _say(self, text: str) -> None:
        if terminal := self._config.pluginmanager.get_plugin("terminalreporter"):
            if not self._last_said and self._config.get_verbosity() < 0:  # there pytest leaves its line of dots open
                terminal.write_line("")
            terminal.write_line(f"specrun: {text}")
            terminal.flush()
        self._last_said = time.monotonic()

    def _finish(self, explored: dict[str, ExploredTest], seconds: float) -> None:
        if self._held:
            verbosity = self._config.get_verbosity()
            self._summary += summary_lines(list(self._held), explored, seconds, self._ruling, verbosity)
        elif self._tests:
            self._summary.append("specrun: explore: no parametrised test launched a kernel and passed")
        for node, reports in self._held.items():
            if node in explored:
                self._rule(explored[node], reports[0])
            self._let_through(reports)
        if not self._has_seen_a_launch and not self._config.option.spec_audit:  # as in a run of specs
            self._config.pluginmanager.unregister(name="specrun-audit-summary")

    def _rule(self, explored: ExploredTest, report: pytest.TestReport) -> None:
        if (found := explored.finding) is None:
            return
        ruled = self._ruling.ruled(explored, found)
        vars(report).update(specrun_record=files.to_json(ruled.record))
        if ruled.outcome.verdict is Verdict.XFAILED:
            vars(report).update(outcome="skipped", wasxfail=ruled.outcome.reason)
        else:
            gist = repr((sorted(ruled.faults), explored.test.function, found.changes))
            vars(report).update(outcome="failed", longrepr=ruled.text, specrun_faults=ruled.faults, specrun_gist=gist)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._has_broken_down and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.INTERNAL_ERROR

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        for number, line in enumerate(self._summary):
            terminalreporter.write_line(printable(line), bold=number == 0, red=self._has_broken_down)


def _can_be_explored(report: pytest.TestReport) -> bool:
    has_passed = report.when == "call" and report.passed and not hasattr(report, "wasxfail")
    return has_passed and hasattr(report, "specrun_node") and bool(getattr(report, "specrun_audit", None))
