"""The end of a run with `--spec-audit`, where the reports end up: each fault once, then the summary."""

import copy
from collections.abc import Generator

import pytest

from specrun.audit.tally import AuditTally
from specrun.util.wording import printable

_NO_LAUNCH = "specrun: audit: no test launched a Triton kernel, so nothing was checked"


class AuditSummary:
    def __init__(self) -> None:
        self._tally = AuditTally()
        self._late: list[str] = []  # the reports of faults that could fail no test
        self._all: dict[str, list[pytest.TestReport]] = {}  # by status, while pytest prints only some
        self._has_run = False

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._has_run = True
        self._tally.add(getattr(report, "specrun_audit", ()))
        self._tally.gaps.update(text for _, text in getattr(report, "specrun_processes", ()))
        self._tally.is_intact &= not hasattr(report, "specrun_lost")
        if report.failed:
            self._tally.add_faults(getattr(report, "specrun_faults", {}), report.nodeid)
        for late in getattr(report, "specrun_late", ()):
            if self._tally.add_faults(late["faults"], late["test"]):
                self._late.append(late["text"])

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED) and self._tally.is_red:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def why_nothing_was_checked(self) -> str:
        """Empty if a launch was."""
        return self._tally.why_nothing_was_checked()

    @pytest.hookimpl(specname="pytest_terminal_summary", wrapper=True, tryfirst=True)
    def pytest_before_the_failures(self, terminalreporter: pytest.TerminalReporter) -> Generator[None, None, None]:
        """pytest prints its failures next. It gets one of those that say the same, and other reports have them all."""
        shown: set[object] = set()
        for status in ("error", "failed"):
            if reports := terminalreporter.stats.get(status):
                self._all[status], terminalreporter.stats[status] = [], []
                for report in reports:
                    gist = getattr(report, "specrun_gist", id(report))
                    self._all[status].append(_in_one_line(report) if gist in shown else report)
                    if gist not in shown:
                        terminalreporter.stats[status].append(report)
                    shown.add(gist)
        yield

    @pytest.hookimpl(specname="pytest_terminal_summary", tryfirst=True)
    def pytest_after_the_failures(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.stats.update(self._all)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if not self._has_run:
            return
        for line in (line for text in self._late for line in f"specrun: {text}".split("\n")):
            terminalreporter.write_line(printable(line), red=True)
        terminalreporter.write_line(self._tally.headline() or _NO_LAUNCH, bold=True)
        for line in self._tally.lines():
            terminalreporter.write_line(printable(line))


def _in_one_line(report: pytest.TestReport) -> pytest.TestReport:
    """In CI, and under `-vv`, pytest's list of failed tests has the whole text of each."""
    short = copy.copy(report)
    short.longrepr = report.longreprtext.partition("\n")[0]
    return short
