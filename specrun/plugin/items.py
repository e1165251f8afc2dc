"""A spec file as a pytest collector, and each of its cases as an item."""

import sys
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from specrun.api import WeakCheck
from specrun.model.location import display_path, place
from specrun.model.options import rerun_command
from specrun.model.outcome import Outcome, Verdict
from specrun.plugin.root import template_folders
from specrun.pool.backlog import Job
from specrun.pool.messages import CannotRun
from specrun.report.advice import sentences
from specrun.report.raising import warn_again
from specrun.report.text import describe_failure

if TYPE_CHECKING:
    from specrun.plugin.session import Session
    from specrun.spec import CaseRef


class CaseFailed(Exception):
    """Its text is the whole report."""


class SpecFile(pytest.File):
    def __init__(self, *, run: "Session", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.run = run

    def collect(self) -> Iterator["CaseItem"]:
        # Not before now, so that torch is already loading meanwhile.
        from specrun.plugin.marks import admit_marks
        from specrun.spec import load_spec

        spec = load_spec(self.path, template_folders(self.config))
        if problems := [*spec.problems, *admit_marks(self.config, spec)]:
            self.config.option.continue_on_collection_errors = True  # the run fails, but the other files still run
            raise self.CollectError("\n".join(map(str, problems)))
        for ref in spec.cases:
            yield CaseItem.from_parent(self, name=ref.name, nodeid=f"{self.nodeid}::{ref.name}", ref=ref, run=self.run)


class CaseItem(pytest.Item):
    outcome: Outcome | None = None

    def __init__(self, *, ref: "CaseRef", run: "Session", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.ref, self.run, self.job = ref, run, Job(ref.build, ref.resize, varies=ref.varies, entry=ref.entry)
        for mark in ref.marks:
            self.add_marker(mark)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.ref.at.line - 1, self.name

    def runtest(self) -> None:
        try:
            outcome = self.outcome = self.run.explored(self, self.run.outcome(self.job, self.nodeid))
        except CannotRun as error:
            self.session.shouldfail = "specrun cannot run cases"
            raise CaseFailed(str(error)) from None
        if outcome.verdict is Verdict.XFAILED and self.config.getoption("runxfail", False):
            outcome = self.outcome = replace(outcome, verdict=Verdict.FAILED, reason="")
        self._relay_output(outcome)
        for warning in outcome.warnings if not outcome.verdict.is_failure else ():
            warn_again(warning)
        if outcome.verdict.is_failure:
            self._fail(outcome)
        if outcome.verdict is Verdict.SKIPPED:
            pytest.skip(outcome.reason)
        if outcome.verdict is Verdict.XFAILED:
            pytest.xfail(outcome.reason)
        for weakness in sentences(outcome.weaknesses):
            warnings.warn_explicit(f"{self.ref.entry}: {weakness}", WeakCheck, self.ref.at.file, self.ref.at.line)

    def _fail(self, outcome: Outcome) -> None:
        for warning in outcome.warnings:
            try:
                warn_again(warning)
            except Warning as error:  # made an error by a filter; the finding still comes first
                self.add_report_section("call", "warning", str(error))
        failure = CaseFailed(describe_failure(self.job.case_behind(outcome), outcome, self._rerun_command()))
        raise failure.with_traceback(self.run.debuggable_traceback())

    def _relay_output(self, outcome: Outcome) -> None:
        """Into pytest's own capture, which then shows it, or not, as for any test."""
        for stream, text in ((sys.stdout, outcome.stdout), (sys.stderr, outcome.stderr)):
            if text:
                stream.write(text)

    def _rerun_command(self) -> str:
        return rerun_command(f"{display_path(self.path)}::{self.name}", self.config.option)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, CaseFailed):
            return str(excinfo.value)
        if isinstance(excinfo.value, Warning):
            return f"{excinfo.typename}: {excinfo.value}\n  {place(self.ref.at)}"
        return super().repr_failure(excinfo, style)
