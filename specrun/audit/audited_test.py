"""A hand-written test, or a program's kernel, with what its launches showed: one outcome, as text and as a record."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from specrun.audit.audited import Audited
from specrun.conditions.rules import with_xfail
from specrun.known.audited import AuditRules, entry_of
from specrun.model.case import Case, ReasonRule
from specrun.model.location import Location, place
from specrun.model.notes import SubjectKind
from specrun.model.outcome import Finding, Outcome, Verdict
from specrun.model.target import Target
from specrun.report.advice import sentences
from specrun.report.outcomes import file_in_id, target_record, with_outcome
from specrun.report.records import CaseRecord, FindingRecord, TargetRecord
from specrun.report.text import describe_failure


class AuditedTest:
    def __init__(self, name: str, at: Location, root: Path, rules: AuditRules, audited: Sequence[Audited]) -> None:
        self._root, self._rules, self._audited = root, rules, audited
        self.name, self.at, self.file = name, at, file_in_id(at.file, root)
        self._deciding: ReasonRule | None = None

    def _as_case(self, xfail: Sequence[ReasonRule] = ()) -> Case:
        return Case(name=self.name, entry=self.name, at=self.at, axes={}, seed=0, xfail=tuple(xfail))

    def outcome(self, has_passed: bool) -> Outcome:
        """A rule of known failures covers findings, and never the test's own failure."""
        target = self._audited[0].target
        rules = self._rules.xfails(self.name, self.file, target)
        ruled = [self._ruled(each) for each in self._audited if each.outcome.findings]
        failed = [each for each in ruled if each.outcome.verdict.is_failure]
        notes = self._notes(target)
        if shown := failed or ruled:
            findings: dict[str, Finding] = {}  # each rank of a distributed run has the same ones
            for each in shown:
                findings |= {each.fault(one): one for one in each.outcome.findings if each.fault(one) not in findings}
            first = shown[0].outcome
            return replace(notes, verdict=first.verdict, reason=first.reason, findings=tuple(findings.values()))
        if has_passed and rules and all(each.outcome.verdict is Verdict.PASSED for each in self._audited):
            self._deciding = rules[0]
            return with_xfail(notes, self._as_case(rules), target)
        return notes

    def faults(self) -> dict[str, str]:
        """A line for each that no rule of known failures covers, by a key that it has in every test."""
        faults: dict[str, str] = {}
        for each in self._audited:
            if each.outcome.findings and self._ruled(each).outcome.verdict.is_failure:
                for finding in each.outcome.findings:
                    faults.setdefault(each.fault(finding), each.headline(finding))
        return faults

    def _ruled(self, audited: Audited) -> Audited:
        target, xfails = audited.target, self._rules.xfails
        rules = xfails(self.name, self.file, target) + xfails(audited.kernel, audited.at.file, target)
        outcome = with_xfail(audited.outcome, self._as_case(rules), target)
        if outcome.verdict is Verdict.XFAILED:
            self._deciding = self._deciding or next(rule for rule in rules if rule.reason == outcome.reason)
        return replace(audited, outcome=outcome)

    def _notes(self, target: Target) -> Outcome:
        unchecked = (
            replace(gap, text=f"{each.kernel}: {gap}") for each in self._audited for gap in each.outcome.unchecked
        )
        weaknesses = (text for each in self._audited for text in each.outcome.weaknesses)
        return Outcome(
            Verdict.PASSED,
            weaknesses=tuple(dict.fromkeys(weaknesses)),
            unchecked=tuple(dict.fromkeys(unchecked)),
            binaries=tuple(dict.fromkeys(binary for each in self._audited for binary in each.outcome.binaries)),
            target=target,
            seconds=sum(each.seconds for each in self._audited),
        )

    def describe(self, outcome: Outcome, command: str | None = None) -> str:
        """`command` runs the test again."""
        prefix = "TRITON_INTERPRET=1 " if outcome.target and outcome.target.kind == "interpreter" else ""
        return describe_failure(self._as_case(), outcome, command and prefix + command, SubjectKind.LAUNCH)

    def record(self, outcome: Outcome, own_failure: str | None) -> tuple[CaseRecord, TargetRecord]:
        assert outcome.target
        blank = CaseRecord(f"{self.file}::{self.name}", self.file, self.at.line, entry_of(self.name), {}, Verdict.ERROR)
        record = with_outcome(blank, outcome, self._root, SubjectKind.LAUNCH)
        if self._deciding:
            record.known, record.reason = "strict" if self._deciding.strict else "lenient", self._deciding.reason
        faulty = dict.fromkeys(each.source for each in self._audited if each.outcome.findings)
        record.kernel = "\n\n".join(faulty) or None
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
                "name": each.kernel,
                "is_generated": each.is_generated,
                "target": str(each.target),
                "verdict": each.outcome.verdict.value,
                "count": each.count,
                "seconds": each.seconds,
                "unchecked": sentences(each.outcome.unchecked, SubjectKind.LAUNCH),
                "weaknesses": [weakness.text for weakness in each.outcome.weaknesses],
            }
            for each in self._audited
        ]


class AuditedKernel(AuditedTest):
    """A program has no tests, so each of its kernels stands for one."""

    def __init__(self, root: Path, rules: AuditRules, audited: Sequence[Audited]) -> None:
        super().__init__(audited[0].kernel, audited[0].at, root, rules, audited)
        file = Path(self.at.file)
        if "site-packages" in file.parts or not file.is_relative_to(root):  # the id must hold in another environment
            packages = list(takewhile(lambda folder: (folder / "__init__.py").exists(), file.parents))
            self.file = file.relative_to((packages or [file])[-1].parent).as_posix()

    def outcome(self, has_passed: bool = False) -> Outcome:
        """A rule for a kernel does not demand a finding: this program may not reach the fault."""
        outcome = super().outcome(has_passed)
        if all(each.outcome.verdict is Verdict.SKIPPED for each in self._audited):
            return replace(outcome, verdict=Verdict.SKIPPED, reason=self._audited[0].outcome.reason)
        return outcome
