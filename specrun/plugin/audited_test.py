"""A hand-written test with what its launches showed: one outcome, as text and as a record."""

import inspect
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, cast

import pytest

from specrun.conditions.rules import with_xfail
from specrun.known.audited import AuditRules, entry_of, on_target
from specrun.model.case import Case, ReasonRule
from specrun.model.location import Location, display_path, place
from specrun.model.options import rerun_command
from specrun.model.outcome import Outcome, Verdict
from specrun.model.target import Target
from specrun.report.outcomes import file_in_id, target_record, with_outcome
from specrun.report.records import CaseRecord, FindingRecord, TargetRecord
from specrun.report.text import describe_failure

if TYPE_CHECKING:
    from specrun.subjects.launch.auditor import Audited


class AuditedTest:
    def __init__(self, item: pytest.Item, root: Path, rules: AuditRules, audited: Sequence["Audited"]) -> None:
        self._item, self._root, self._rules, self._audited = item, root, rules, audited
        self.file, self.name = file_in_id(item.path, root), item.nodeid.partition("::")[2]
        self._at = Location(str(item.path), (item.location[1] or 0) + 1)
        self._deciding: ReasonRule | None = None

    def _as_case(self, xfail: Sequence[ReasonRule] = ()) -> Case:
        """As much of a case as rules and messages read."""
        return cast(Case, SimpleNamespace(at=self._at, entry=self.name, axes={}, xfail=xfail))

    def outcome(self, has_passed: bool) -> Outcome:
        """A rule of known failures covers findings, and never the test's own failure."""
        target = self._audited[0].target
        rules = on_target(self._rules.naming("xfail", self.name, self.file), target)
        ruled = [self._ruled(each, rules) for each in self._audited if each.outcome.findings]
        failed = [each for each in ruled if each.verdict.is_failure]
        notes = self._notes(target)
        if shown := failed or ruled:
            findings = tuple(finding for each in shown for finding in each.findings)
            return replace(notes, verdict=shown[0].verdict, reason=shown[0].reason, findings=findings)
        if has_passed and rules and all(each.outcome.verdict is Verdict.PASSED for each in self._audited):
            self._deciding = rules[0]
            return with_xfail(notes, self._as_case(rules), target)
        return notes

    def _ruled(self, audited: "Audited", rules: list[ReasonRule]) -> Outcome:
        of_kernel = on_target(self._rules.naming("xfail", audited.kernel, audited.at.file), audited.target)
        outcome = with_xfail(audited.outcome, self._as_case(rules + of_kernel), audited.target)
        if outcome.verdict is Verdict.XFAILED:
            self._deciding = next(rule for rule in rules + of_kernel if rule.reason == outcome.reason)
        return outcome

    def _notes(self, target: Target) -> Outcome:
        unchecked = (f"{each.kernel}: {text}" for each in self._audited for text in _unchecked(each.outcome))
        weaknesses = (text for each in self._audited for text in each.outcome.weaknesses)
        return Outcome(
            Verdict.PASSED,
            weaknesses=tuple(dict.fromkeys(weaknesses)),
            unchecked=tuple(dict.fromkeys(unchecked)),
            target=target,
            seconds=sum(each.seconds for each in self._audited),
        )

    def describe(self, outcome: Outcome) -> str:
        command = rerun_command(f"{display_path(self._item.path)}::{self.name}", self._item.config.option)
        prefix = "TRITON_INTERPRET=1 " if outcome.target and outcome.target.kind == "interpreter" else ""
        return describe_failure(self._as_case(), outcome, f"{prefix}{command} --spec-audit")

    def record(self, outcome: Outcome, own_failure: str | None) -> tuple[CaseRecord, TargetRecord]:
        assert outcome.target
        blank = CaseRecord(
            f"{self.file}::{self.name}", self.file, self._at.line, entry_of(self.name), {}, Verdict.ERROR
        )
        record = with_outcome(blank, outcome, self._root)
        if self._deciding:
            record.known, record.reason = "strict" if self._deciding.strict else "lenient", self._deciding.reason
        faulty = dict.fromkeys(each.function for each in self._audited if each.outcome.findings)
        record.kernel = "\n\n".join(map(_source, faulty)) or None
        if own_failure is not None and outcome.verdict.is_failure:
            record.findings.append(
                FindingRecord("pytest", "the test fails by itself too", details=own_failure.splitlines())
            )
        return record, target_record(outcome.target)

    def skipped(self, reason: str, target: Target) -> tuple[CaseRecord, TargetRecord]:
        record, on = self.record(Outcome(Verdict.SKIPPED, reason=reason, target=target), None)
        return replace(record, known="strict"), on

    def digest(self) -> list[dict[str, Any]]:
        """Plain data for the summary. It rides on the report, and so reaches an xdist controller too."""
        return [
            {
                "kernel": f"{each.kernel} ({place(each.at)})",
                "target": str(each.target),
                "verdict": each.outcome.verdict.value,
                "count": each.count,
                "seconds": each.seconds,
                "unchecked": _unchecked(each.outcome),
                "weaknesses": list(each.outcome.weaknesses),
            }
            for each in self._audited
        ]


def _unchecked(outcome: Outcome) -> list[str]:
    return [f"the whole launch: {outcome.reason}"] if outcome.verdict is Verdict.SKIPPED else list(outcome.unchecked)


def _source(function: Any) -> str:
    try:
        return inspect.getsource(function).rstrip()
    except OSError:
        return f"# kernel: {function.__name__}"
