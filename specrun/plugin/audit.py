"""`--spec-audit`, where tests run: what the launches of a test showed becomes part of its verdict."""

from collections import defaultdict
from collections.abc import Generator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pytest

from specrun.backends.inductor import INDUCTOR, noting_inductors_launches
from specrun.known.audited import AuditRules, on_target
from specrun.model.location import Location
from specrun.model.options import chosen_level
from specrun.model.outcome import Verdict
from specrun.model.target import Target
from specrun.plugin.audited_test import AuditedTest
from specrun.plugin.items import CaseItem
from specrun.plugin.known import KnownFailures
from specrun.plugin.launches import listen, once_imported
from specrun.plugin.root import project_root
from specrun.report import files

if TYPE_CHECKING:
    from specrun.backends.triton.intercepting import Intercepted
    from specrun.subjects.launch.auditor import Audited, Auditor

_EARLIER = pytest.StashKey[list["Audited"]]()  # launches that count for the test, though made before its call
_SKIPPED = pytest.StashKey[tuple[str, Target]]()  # by a rule of known failures


class AuditFailed(Exception):
    """Its text is the whole report."""


class Audit:
    def __init__(self, config: pytest.Config) -> None:
        self._config, self._root = config, project_root(config)
        known = config.pluginmanager.get_plugin("specrun-known")
        self._rules = AuditRules(known.rules if isinstance(known, KnownFailures) else ())
        self._at_import: dict[str, list[Audited]] = defaultdict(list)  # by the id of the collector
        listen(config, self._around)
        once_imported(config, "torch", _mark_empty_tensors)
        once_imported(config, INDUCTOR, lambda undo: undo.enter_context(noting_inductors_launches(self._miss)))

    @cached_property
    def _auditor(self) -> "Auditor":
        from specrun.subjects.launch.auditor import Auditor

        return Auditor(chosen_level(self._config.option, self._config.getini("specrun_level")), self._why_skipped)

    def _around(self, launch: "Intercepted") -> AbstractContextManager[None]:
        return self._auditor.around(launch)

    def _miss(self, kernel: str, file: str) -> None:
        self._auditor.miss(kernel, Location(file, 1), "Inductor has compiled it anew, and launches it itself")

    def _take(self) -> list["Audited"]:
        return self._auditor.take() if "_auditor" in vars(self) else []

    def _why_skipped(self, kernel: str, file: str, target: Target) -> str | None:
        return next((rule.reason for rule in on_target(self._rules.naming("skip", kernel, file), target)), None)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        report = yield
        self._at_import[collector.nodeid] += self._take()
        return report

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """What is launched while a file is imported counts for its first test that is to run."""
        for item in session.items:
            if not isinstance(item, CaseItem) and not item.get_closest_marker("skip"):
                launched = (self._at_import.pop(node.nodeid, []) for node in item.listchain())
                item.stash[_EARLIER] = [each for some in launched for each in some]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        test = AuditedTest(item, self._root, self._rules, [])
        if not isinstance(item, CaseItem) and (skips := self._rules.naming("skip", test.name, test.file)):
            from specrun.backends.triton.replaying import current_target

            for rule in on_target(skips, current_target()):
                item.stash[_SKIPPED] = rule.reason, current_target()
                pytest.skip(rule.reason)

    @pytest.hookimpl(wrapper=True, trylast=True)  # so that pytest's marks have their say afterwards
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, CaseItem):
            return report
        audited, item.stash[_EARLIER] = item.stash.get(_EARLIER, []) + self._take(), []
        test = AuditedTest(item, self._root, self._rules, audited)
        if call.when == "setup" and report.passed:  # what fixtures launch counts for the test
            item.stash[_EARLIER] = audited
        elif call.when == "setup" and _SKIPPED in item.stash:
            report.specrun_record = files.to_json(test.skipped(*item.stash[_SKIPPED]))  # type: ignore[attr-defined]
        elif audited:
            report.specrun_audit = test.digest()  # type: ignore[attr-defined]
            self._rule(test, call, report)
        return report

    def _rule(self, test: AuditedTest, call: pytest.CallInfo[None], report: pytest.TestReport) -> None:
        outcome, own_failure = test.outcome(has_passed=report.passed and call.when == "call"), report.longreprtext
        if outcome.verdict is Verdict.XFAILED and self._config.getoption("runxfail", False):
            outcome = replace(outcome, verdict=Verdict.FAILED, reason="")
        has_failed = report.failed
        if outcome.verdict.is_failure and not report.skipped:
            text = test.describe(outcome)
            report.outcome, report.longrepr = "failed", text
            if has_failed:
                report.longrepr = f"{text}\n\nThe test fails by itself too:\n\n{own_failure}"
            else:
                call.excinfo = _raised(AuditFailed(text))
        elif outcome.verdict is Verdict.XFAILED and report.passed:
            report.outcome, report.wasxfail = "skipped", outcome.reason
        if call.when != "teardown" or outcome.findings:
            record = test.record(outcome, own_failure if has_failed else None)
            report.specrun_record = files.to_json(record)  # type: ignore[attr-defined]


def _raised(error: Exception) -> pytest.ExceptionInfo[BaseException]:
    try:
        raise error
    except Exception:
        return pytest.ExceptionInfo.from_current()


def _mark_empty_tensors(undo: ExitStack) -> None:
    from specrun.subjects.launch.marks import marking

    undo.enter_context(marking())
