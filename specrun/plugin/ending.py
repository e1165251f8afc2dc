"""A run that checked nothing does not exit with 0. It gets the status of a run that collected nothing."""

from collections.abc import Generator
from typing import Any

import pytest


class FunctionSkips:
    """Where tests run: marks the report of a test that `specrun.check` skipped."""

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        # Read first, since pytest swaps unittest's `SkipTest` for a skip of its own.
        outcome = getattr(call.excinfo.value, "outcome", None) if call.excinfo else None
        report = yield
        if report.skipped and type(outcome).__module__.startswith("specrun.") and not hasattr(report, "wasxfail"):
            report.specrun_unchecked = True
        return report


class Ending:
    """Where the reports end up, which under xdist is the controller."""

    def __init__(self) -> None:
        self._cases_checked = self._cases_skipped = self._cases_beyond_target = 0
        self._functions_skipped = self._others_run = self._others_skipped = 0
        self._why = ""

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        is_skipped = report.skipped and not hasattr(report, "wasxfail")
        if not is_skipped and report.when != "call":
            return
        if not hasattr(report, "specrun_is_case"):
            self._functions_skipped += hasattr(report, "specrun_unchecked")
            self._others_run += not is_skipped
            self._others_skipped += is_skipped
        elif not is_skipped:
            self._cases_checked += 1
        else:
            self._cases_skipped += 1
            # A case that a rule or a mark skips is never started, and so takes no time.
            self._cases_beyond_target += bool(getattr(report, "specrun", {}).get("seconds"))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.exitstatus == pytest.ExitCode.OK:
            self._why = self._why_nothing_was_checked(session.config)
        if self._why:
            session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED

    def _why_nothing_was_checked(self, config: pytest.Config) -> str:
        has_no_test = not (self._cases_skipped or self._others_run or self._others_skipped)  # as an empty shard
        if self._cases_checked or has_no_test:
            return ""
        if audit := config.pluginmanager.get_plugin("specrun-audit-summary"):
            return str(audit.why_nothing_was_checked())
        if self._cases_beyond_target:
            return "the target could run no case (-rs says why)"
        # What an author skips on purpose does not spoil a run of their other tests.
        if (self._cases_skipped or self._functions_skipped) and not self._others_run:
            return "every case was skipped (-rs says why)"
        return ""

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._why:
            line = f"specrun: nothing was checked, so the exit status is 5: {self._why}"
            terminalreporter.write_line(line, bold=True, red=True)
