"""Lists in pytest's summary what `specrun.check` could not check. It writes that to the log, which pytest hides."""

import logging
from collections import defaultdict
from collections.abc import Generator

import pytest

from specrun.model.exploring import Explored
from specrun.util.wording import counted, printable


class FunctionGaps(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._fresh: list[str] = []
        self._tests: dict[str, set[str]] = defaultdict(set)  # by what was not checked in them
        self._fresh_searches: list[list[int]] = []
        self._explored = Explored()
        logging.getLogger("specrun").addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        if gap := getattr(record, "gap", None):
            self._fresh.append(gap)
        if figures := getattr(record, "explored", None):
            self._fresh_searches.append(figures)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if self._fresh:  # they ride on the report, and so reach an xdist controller too
            report.specrun_gaps, self._fresh = self._fresh, []  # type: ignore[attr-defined]
        if self._fresh_searches:
            report.specrun_searches, self._fresh_searches = self._fresh_searches, []  # type: ignore[attr-defined]
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for gap in getattr(report, "specrun_gaps", ()):
            self._tests[gap].add(report.nodeid)
        for figures in getattr(report, "specrun_searches", ()):
            self._explored = self._explored.plus(Explored(*figures))

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if searches := self._explored.cases:
            terminalreporter.write_line(f"specrun: explored {counted(searches, 'function')}: {self._explored}")
        for gap, tests in sorted(self._tests.items()):
            terminalreporter.write_line(printable(f"specrun: not checked in {counted(len(tests), 'test')}: {gap}"))

    def pytest_unconfigure(self) -> None:
        logging.getLogger("specrun").removeHandler(self)
