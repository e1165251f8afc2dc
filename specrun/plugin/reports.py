"""`--spec-json` and `--spec-html`. Records ride on pytest's own reports, and so reach an xdist controller."""

import json
import time
from collections.abc import Generator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from specrun.model.notes import RUN
from specrun.model.options import chosen_level
from specrun.model.outcome import Outcome, Verdict
from specrun.plugin.items import CaseItem
from specrun.plugin.known import deciding_rule
from specrun.plugin.root import id_prefix, project_root
from specrun.plugin.summary import Summary, is_retried
from specrun.report import files, html
from specrun.report.decoding import decode
from specrun.report.files import ReportError
from specrun.report.outcomes import case_record, file_in_id, kernel_text, run_record, target_record, with_outcome
from specrun.report.outputs import check_outputs
from specrun.report.records import (
    VERSION,
    CaseRecord,
    FindingRecord,
    NoteRecord,
    ProblemRecord,
    Report,
    RunRecord,
    TargetRecord,
)
from specrun.spec.discovery import YAML_SUFFIXES

_RAN_TO_THE_END = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)


def register(config: pytest.Config) -> None:
    config.pluginmanager.register(Recorder(project_root(config)), "specrun-recorder")
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Writer(config), "specrun-writer")


class Recorder:
    """Where cases run. The setup's report says which case it is, in case the process dies before the call's."""

    def __init__(self, root: Path) -> None:
        self._root = root

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        outcome = item.outcome if isinstance(item, CaseItem) else None
        report = yield
        if isinstance(item, CaseItem) and (outcome or report.when == "setup"):
            target = target_record(outcome.target) if outcome and outcome.target else None
            report.specrun_record = files.to_json([self._record(item, outcome), target])  # type: ignore[attr-defined]
        return report

    def _record(self, item: CaseItem, outcome: Outcome | None) -> CaseRecord:
        record = case_record(item.ref, file_in_id(item.path, self._root))
        if outcome is None:
            return record
        record = with_outcome(record, outcome, self._root)
        record.kernel = kernel_text(item.job.case_behind(outcome), self._root) if outcome.findings else None
        if rule := deciding_rule(item, outcome):
            record.known, record.reason = "strict" if rule.strict else "lenient", rule.reason
        return record


class Writer:
    """Where pytest's reports end up. The JSON file grows with each case, so it outlives a killed run."""

    def __init__(self, config: pytest.Config) -> None:
        option, folder = config.option, config.invocation_params.dir
        self._json, self._html = (folder / name if name else None for name in (option.spec_json, option.spec_html))
        self._began = time.perf_counter()
        self._run = _run_record(config)
        self._report = Report(VERSION, False, [self._run], [], [], [])
        self._running: dict[tuple[object, str], CaseRecord] = {}
        self._finished: set[str] = set()  # of all tests, specs or not
        self._positions: dict[str, int] = {}
        self._prefix = id_prefix(config)
        self._has_begun = self._was_refused = self._file_is_behind = False
        self._last_words: list[str] = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        try:
            check_outputs(self._json, self._html)
        except ReportError as error:
            raise pytest.UsageError(str(error)) from None

    def pytest_runtest_logstart(self) -> None:
        """An earlier run's files go with the first test: left there, they could be taken for this one's."""
        if not self._has_begun:
            self._has_begun = True
            self._keep_up(None)
            if self._html:
                with suppress(ReportError):  # the run's end tries again
                    self._write(self._html)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """Under xdist only the workers learn of a wrong path."""
        self._was_refused |= getattr(node, "workeroutput", {}).get("exitstatus") == pytest.ExitCode.USAGE_ERROR

    def _write(self, path: Path) -> None:
        files.replace_file(path, files.report_text(self._report) if path == self._json else html.page(self._report))

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        """Workers finish in any order; the report keeps that of collection."""
        self._positions = {self._prefix + name: position for position, name in enumerate(ids)}

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed and report.nodeid.lower().endswith(YAML_SUFFIXES):
            self._report.problems.append(ProblemRecord(self._prefix + report.nodeid, report.longreprtext))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        key, targets = (getattr(report, "node", None), report.nodeid), len(self._report.targets)
        self._run.notes += [note for note in _notes_of(report) if note not in self._run.notes]
        for late in getattr(report, "specrun_late", ()):
            self._amend(self._unpack(*json.loads(late["record"])))
        if is_retried(report):
            self._running.pop(key, None)
            return
        if carried := getattr(report, "specrun_record", None):
            self._running[key] = self._unpack(*json.loads(carried))
        if report.when == "setup" and report.passed:
            return
        self._finished.add(report.nodeid)
        if record := self._running.pop(key, None):
            self._report.cases.append(_as_pytest_ruled(record, report, has_outcome=bool(carried)))
            self._keep_up(self._report.cases[-1] if len(self._report.targets) == targets else None)

    def _unpack(self, case: Any, target: Any) -> CaseRecord:
        record = decode(CaseRecord, case)
        record.target = self._report.number_of(decode(TargetRecord, target)) if target else None
        return record

    def _amend(self, failure: CaseRecord) -> None:
        """A process that the test left running has a finding."""
        earlier = [case for case in self._report.cases if case.id == failure.id]
        failure.findings[:0] = [finding for case in earlier for finding in case.findings]
        self._report.cases[:] = [*(case for case in self._report.cases if case.id != failure.id), failure]
        self._keep_up(None)

    def _keep_up(self, only_change: CaseRecord | None) -> None:
        if self._json is None or self._file_is_behind:
            return
        try:
            if only_change:
                files.append_case(self._json, only_change, is_first=len(self._report.cases) == 1)
            else:
                self._write(self._json)
        except ReportError:
            self._file_is_behind = True  # the run goes on, and its end tries again

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        paths = [path for path in (self._json, self._html) if path]
        was_refused = self._was_refused or exitstatus == pytest.ExitCode.USAGE_ERROR
        if not self._has_begun and (was_refused or exitstatus not in _RAN_TO_THE_END):
            self._last_words += [f"no test ran, so {path} is left as it was" for path in paths if path.exists()]
            paths = [] if was_refused else [path for path in paths if not path.exists()]
        if summary := Summary.of(session.config):
            self._run.interrupted = [self._prefix + name for name in summary.running]
        # An xdist controller has no items, only their number.
        every_test_ran = len(self._finished) >= (len({item.nodeid for item in session.items}) or session.testscollected)
        self._report.complete = self._run.complete = exitstatus in _RAN_TO_THE_END and every_test_ran
        self._run.seconds = round(time.perf_counter() - self._began, 3)
        self._report.cases.sort(key=lambda case: self._positions.get(case.id, 0))
        for path in paths:
            try:
                self._write(path)
                self._last_words.append(f"wrote {path}{'' if self._report.complete else ' (incomplete)'}")
            except ReportError as error:
                self._last_words.append(str(error))
                session.exitstatus = session.exitstatus or pytest.ExitCode.INTERNAL_ERROR

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        for line in self._last_words:
            terminalreporter.write_line(f"specrun: {line}")


def _run_record(config: pytest.Config) -> RunRecord:
    run = run_record(config.option.spec_seed, chosen_level(config.option, config.getini("specrun_level")))
    shard = list(config.option.spec_shard) if config.option.spec_shard else None
    return replace(run, shard=shard, versions=run.versions | {"pytest": pytest.__version__})


def _notes_of(report: pytest.TestReport) -> list[NoteRecord]:
    """The processes that the audit did not check."""
    return [NoteRecord("not-checked", RUN, code, text) for code, text in getattr(report, "specrun_processes", ())]


def _as_pytest_ruled(record: CaseRecord, report: pytest.TestReport, *, has_outcome: bool) -> CaseRecord:
    """A mark, a warning filter or the death of a worker overrules the outcome, or stands in for it."""
    has_outcome = has_outcome and (report.when == "call" or bool(record.findings))  # the audit's, in a fixture
    if report.skipped and (not has_outcome or record.verdict not in (Verdict.SKIPPED, Verdict.XFAILED)):
        if hasattr(report, "wasxfail"):
            return replace(record, verdict=Verdict.XFAILED, reason=report.wasxfail)
        reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else ""
        return replace(record, verdict=Verdict.SKIPPED, reason=reason.removeprefix("Skipped: "))
    if report.failed and not (has_outcome and record.verdict.is_failure):
        verdict = (
            Verdict.FAILED if has_outcome else Verdict.ERROR if report.when in ("setup", "call") else Verdict.CRASHED
        )
        message, *details = report.longreprtext.splitlines() or ["pytest failed it"]
        return replace(record, verdict=verdict, findings=[FindingRecord("pytest", message, details=details)])
    return record
