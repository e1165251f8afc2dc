"""What a finding at a neighbour means for its test: the verdict under the known failures, the text and the record."""

import argparse
import shlex
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from specrun.audit.audited_test import AuditedTest
from specrun.known.audited import AuditRules
from specrun.model.location import display_path
from specrun.model.notes import Advice
from specrun.model.options import rerun_command
from specrun.model.outcome import Outcome, Verdict
from specrun.parametrised.judging import Discovery
from specrun.parametrised.parameters import Values, assignments, shown
from specrun.parametrised.runs import ListedSet
from specrun.parametrised.search import ExploredTest
from specrun.report.records import CaseRecord, TargetRecord

_HINT = Advice("list-parameters", "list these parameters in the test; if the code need not take them, let it raise")


class Ruled(NamedTuple):
    outcome: Outcome
    text: str
    faults: dict[str, str]  # as `AuditedTest.faults` gives them
    record: tuple[CaseRecord, TargetRecord]


class Ruling:
    def __init__(self, root: Path, rules: AuditRules, options: argparse.Namespace) -> None:
        self._root = root
        self._options = argparse.Namespace(**vars(options) | {"spec_explore": False, "spec_explore_time": None})
        self._rules = AuditRules(()) if getattr(options, "runxfail", False) else rules

    def command(self, explored: ExploredTest, changes: Values) -> str:
        """It runs just that neighbour."""
        return "TRITON_INTERPRET=1 " * explored.is_interpreted + self._pytest_command(explored.test, changes)

    def _pytest_command(self, test: ListedSet, changes: Values) -> str:
        command = rerun_command(f"{display_path(test.at.file)}::{test.name}", self._options)
        return f"{command} {shlex.join(f'--spec-neighbour={each}' for each in assignments(changes))}"

    def is_expected(self, test: ListedSet, found: Discovery) -> bool:
        return self._audited_test(test, found).outcome(has_passed=True).verdict is Verdict.XFAILED

    def ruled(self, explored: ExploredTest, found: Discovery) -> Ruled:
        audited, command = self._audited_test(explored.test, found), self._pytest_command(explored.test, found.changes)
        outcome = audited.outcome(has_passed=True)
        record, target = audited.record(outcome, None)
        record.findings[0].details.append(f"rerun:   {self.command(explored, found.changes)}")
        return Ruled(outcome, audited.describe(outcome, command), audited.faults(), (record, target))

    def _audited_test(self, test: ListedSet, found: Discovery) -> AuditedTest:
        """Each finding's first line names the parameters."""
        words = [f"{name}={shown(new)} in place of {shown(test.values[name])}" for name, new in found.changes.items()]
        outcome = found.audited.outcome
        first, *rest = (
            replace(each, message=f"with {' and '.join(words)}: {each.message}") for each in outcome.findings
        )
        findings = (replace(first, hints=(*first.hints, _HINT)), *rest)
        audited = replace(found.audited, outcome=replace(outcome, findings=findings))
        return AuditedTest(test.name, test.at, self._root, self._rules, [audited])
