"""`--spec-audit`, where tests run: what the launches of a test showed becomes part of its verdict."""

import os
from collections import defaultdict
from collections.abc import Generator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pytest

from specrun.audit.audited import Audited
from specrun.audit.audited_test import AuditedTest
from specrun.audit.process import AuditedProcess
from specrun.known.audited import AuditRules, load_rules, on_target
from specrun.model.checks import Level
from specrun.model.location import Location, display_path
from specrun.model.options import chosen_level, rerun_command
from specrun.model.outcome import Verdict
from specrun.model.target import Target
from specrun.plugin.items import CaseItem
from specrun.plugin.known import audit_rules
from specrun.plugin.root import project_root
from specrun.report import files
from specrun.util.errors import CommandError
from specrun.util.wording import printable

_EARLIER = pytest.StashKey[list[Audited]]()  # launches that count for the test, though made before its call
_PROCESS = pytest.StashKey[AuditedProcess]()
_SKIPPED = pytest.StashKey[tuple[str, Target]]()  # by a rule of known failures


class AuditFailed(Exception):
    """Its text is the whole report."""


def start_before_conftests(config: pytest.Config) -> None:
    """A `conftest.py` may launch, or replace operators of torch. A mistake in the options is reported later."""
    option, folder = config.known_args_namespace, config.invocation_params.dir
    with suppress(CommandError, ValueError):
        rules = AuditRules(load_rules(folder / name for name in option.spec_known or ()))
        started_audit(config, chosen_level(option, config.getini("specrun_level")), rules)


def started_audit(config: pytest.Config, level: Level, rules: AuditRules) -> AuditedProcess:
    if _PROCESS not in config.stash:
        config.stash[_PROCESS] = AuditedProcess(level, rules)
        config.add_cleanup(config.stash[_PROCESS].close)
    return config.stash[_PROCESS]


class Audit:
    def __init__(self, config: pytest.Config) -> None:
        self._config, self._root = config, project_root(config)
        self._rules = audit_rules(config)
        self._at_import: dict[str, list[Audited]] = defaultdict(list)  # by the id of the collector
        self._scripts: dict[pytest.Collector, list[Audited]] = {}  # the same, for files that hold no test
        self._starters: dict[str, pytest.Item] = {}  # the tests that have been called, as their children know them
        self._running: pytest.Item | None = None
        self._is_last = False
        self._announced: set[str] = set()
        self._pid = os.getpid()
        self._terminal = os.dup(2)  # pytest captures nothing at this moment
        config.add_cleanup(lambda: os.close(self._terminal))
        level = chosen_level(config.option, config.getini("specrun_level"))
        try:
            self._audit = started_audit(config, level, self._rules)
        except CommandError as error:
            raise pytest.UsageError(str(error)) from None
        self._audit.serve(self._announce, self._expects_findings)
        if config.getoption("dist", "no") != "no" and config.getoption("tx") and not hasattr(config, "workerinput"):
            self._audit.close()  # xdist's controller runs no test, and each of its workers has an audit of its own

    def _expects_findings(self, target: Target) -> bool:
        test = self._running and self._test(self._running, [])
        return bool(test and self._rules.xfails(test.name, test.file, target))

    def _announce(self, audited: Audited) -> None:
        """One line for a fault as soon as it is met. pytest prints failures at its end, which a crash may prevent."""
        item = self._running if os.getpid() == self._pid else None  # a fork would forget what it has announced
        if item and audited.outcome.findings and not item.get_closest_marker("xfail"):
            for fault, headline in self._test(item, [audited]).faults().items():
                if fault not in self._announced:
                    self._announced.add(fault)
                    with suppress(OSError):
                        os.write(self._terminal, f"\nspecrun: {printable(headline)}\n".encode())

    def _test(self, item: pytest.Item, audited: list[Audited]) -> AuditedTest:
        at = Location(str(item.path), (item.location[1] or 0) + 1)
        return AuditedTest(item.nodeid.partition("::")[2], at, self._root, self._rules, audited)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        report = yield
        launched = self._audit.take()
        if report.passed and not report.result:
            self._scripts[collector] = launched
        else:
            self._at_import[collector.nodeid] += launched
        return report

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """What is launched while a file is imported counts for its first test that is to run."""
        for item in session.items:
            if not isinstance(item, CaseItem) and not item.get_closest_marker("skip"):
                launched = (self._at_import.pop(node.nodeid, []) for node in item.listchain())
                item.stash[_EARLIER] = [each for some in launched for each in some]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._running, test = item, self._test(item, [])
        if not isinstance(item, CaseItem) and (skips := self._rules.naming("skip", test.name, test.file)):
            from specrun.backends.triton.replaying import current_target

            for rule in on_target(skips, current_target()):
                item.stash[_SKIPPED] = rule.reason, current_target()
                pytest.skip(rule.reason)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        """What a fixture starts has no starter: such a server works for whichever test is running."""
        self._starters[starter := str(len(self._starters))] = item
        with self._audit.starting_for(starter):
            return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, nextitem: pytest.Item | None) -> None:
        self._is_last = nextitem is None

    @pytest.hookimpl(wrapper=True, trylast=True)  # so that pytest's marks have their say afterwards
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        is_last = self._is_last and call.when == "teardown"
        if isinstance(item, CaseItem) and not is_last:
            return report
        audited, item.stash[_EARLIER] = item.stash.get(_EARLIER, []) + self._take(item, report, is_last), []
        test = self._test(item, audited)
        if call.when == "setup" and report.passed:  # what fixtures launch counts for the test
            item.stash[_EARLIER] = audited
        elif call.when == "setup" and _SKIPPED in item.stash:
            report.specrun_record = files.to_json(test.skipped(*item.stash[_SKIPPED]))  # type: ignore[attr-defined]
        elif audited:
            _carry(report, "specrun_audit", test.digest())
            self._rule(test, call, report)
        if call.when == "teardown":
            self._running = None
        return report

    def _take(self, item: pytest.Item, report: pytest.TestReport, is_last: bool) -> list[Audited]:
        """The launches that count for this test. What else there is to say rides on its report."""
        journals = self._audit.journals
        gaps = (journals.last_gaps() if is_last else []) + journals.take_gaps()
        _carry(report, "specrun_processes", [[gap.code, gap.text] for gap in gaps])
        if not journals.are_intact:
            report.specrun_lost = True  # type: ignore[attr-defined]
        by_test: dict[pytest.Item, list[Audited]] = defaultdict(list)
        for audited in self._audit.take():
            by_test[self._starters.get(audited.starter, item)].append(audited)
            self._announce(audited)
        own = by_test.pop(item, [])
        for starter, launched in by_test.items():  # they have been reported, and so cannot fail any more
            test = self._test(starter, launched)
            _carry(report, "specrun_audit", test.digest())
            if not starter.get_closest_marker("xfail"):
                heading = f"a process that {starter.nodeid} left running"
                _carry_late(report, test, starter.nodeid, heading, self._rerun(test))
        if is_last:
            self._carry_imports(item, report)
        return own

    def _carry_imports(self, item: pytest.Item, report: pytest.TestReport) -> None:
        """Those for which no test has answered. If a file's tests were left out, a rule may name the first of them."""
        for launched in self._at_import.values():
            _carry(report, "specrun_audit", self._test(item, launched).digest())
        for script, launched in self._scripts.items():
            test = AuditedTest("import", Location(str(script.path), 1), self._root, self._rules, launched)
            _carry(report, "specrun_audit", test.digest())
            _carry_late(report, test, script.nodeid, f"the import of {script.nodeid}", None)

    def _rerun(self, test: AuditedTest) -> str:
        return rerun_command(f"{display_path(test.at.file)}::{test.name}", self._config.option) + " --spec-audit"

    def _rule(self, test: AuditedTest, call: pytest.CallInfo[None], report: pytest.TestReport) -> None:
        outcome, own_failure = test.outcome(has_passed=report.passed and call.when == "call"), report.longreprtext
        if outcome.verdict is Verdict.XFAILED and self._config.getoption("runxfail", False):
            outcome = replace(outcome, verdict=Verdict.FAILED, reason="")
        has_failed = report.failed
        if outcome.verdict.is_failure and not report.skipped:
            text = test.describe(outcome, self._rerun(test))
            if faults := test.faults():
                crash = getattr(report.longrepr, "reprcrash", None)
                own = (crash.path, crash.lineno) if crash else own_failure
                vars(report).update(specrun_faults=faults, specrun_gist=repr((sorted(faults), own)))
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


def _carry(report: pytest.TestReport, name: str, more: list[Any]) -> None:
    """Plain data on a report reaches an xdist controller too."""
    if more:
        vars(report).setdefault(name, []).extend(more)


def _carry_late(report: pytest.TestReport, test: AuditedTest, nodeid: str, heading: str, rerun: str | None) -> None:
    """The faults of another than the report's own test."""
    if faults := test.faults():
        outcome = test.outcome(has_passed=False)
        text, record = f"{heading} has a finding:\n{test.describe(outcome, rerun)}", test.record(outcome, None)
        late = {"test": nodeid, "faults": faults, "text": text, "record": files.to_json(record)}
        _carry(report, "specrun_late", [late])


def _raised(error: Exception) -> pytest.ExceptionInfo[BaseException]:
    try:
        raise error
    except Exception:
        return pytest.ExceptionInfo.from_current()
