"""What a check may say, and how the checks of one stage are applied to a run."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from specrun.engine.run import Run
from specrun.engine.subject import Replayed, Subject
from specrun.model.change import Change
from specrun.model.checks import Check, Need, Stage
from specrun.model.notes import RUN, Caveat, NotChecked, Weak, distinct
from specrun.model.outcome import Finding, Kind, Measurement, Outcome, Verdict
from specrun.model.signals import Signal, SpecError
from specrun.model.target import Mode

# A `Change` asks for one more run, judged like the first. A check of the stage EVERY_RUN may not ask for one.
Note = Finding | Measurement | Weak | NotChecked | Change


class ActiveCheck(NamedTuple):
    listed: Check
    function: Callable[[Subject, Run], Iterable[Note]]


class Decided(Signal):
    """The outcome is known, and no further run is needed."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.verdict)
        self.outcome = outcome


class RefusedOnTheDevice(Signal):
    """A device-side assert refused a probe's input. That is no failure, but the GPU takes no more work."""


@dataclass
class Judgement:
    findings: list[Finding] = field(default_factory=list)
    measurements: dict[str, Measurement] = field(default_factory=dict)  # by output, the one nearest to its bound
    weaknesses: list[Caveat] = field(default_factory=list)
    unchecked: list[Caveat] = field(default_factory=list)

    def add(self, note: Note) -> None:
        if isinstance(note, Finding):
            self.findings.append(note)
        elif isinstance(note, Measurement):
            if note.bound_used >= self.measurements.get(note.output, note).bound_used:
                self.measurements[note.output] = note
        elif isinstance(note, Weak):
            self.weaknesses.append(note)
        elif isinstance(note, NotChecked):
            self.unchecked.append(note)

    def outcome(self) -> Outcome:
        measurements = tuple(self.measurements.values())
        if self.findings:
            verdict = Verdict.ERROR if all(each.kind is Kind.SPEC for each in self.findings) else Verdict.FAILED
            return Outcome(verdict, tuple(self.findings), measurements=measurements)
        weaknesses, unchecked = distinct(self.weaknesses), distinct(self.unchecked)
        return Outcome(Verdict.PASSED, measurements=measurements, weaknesses=weaknesses, unchecked=unchecked)


def checks_for(subject: Subject, run: Run, stage: Stage) -> list[ActiveCheck]:
    met = _needs_met(subject, run)
    return [check for check in subject.checks if check.listed.stage is stage and check.listed.needs in met]


def notes_of(check: ActiveCheck, subject: Subject, run: Run) -> Iterator[Note]:
    """A note is told which check made it; a finding also in which run, unless it says so itself."""
    try:
        for note in check.function(subject, run):
            if isinstance(note, Finding):
                note = replace(note, check=check.listed.name, change=note.change or run.change)
            elif isinstance(note, Caveat) and not note.check:
                note = replace(note, check=check.listed.name)
            yield note
    except Decided as decided:
        findings = (
            replace(each, check=check.listed.name if each.check in (None, RUN) else each.check)
            for each in decided.outcome.findings
        )
        decided.outcome = replace(decided.outcome, findings=tuple(findings))
        raise


def judge(subject: Subject, run: Run) -> Judgement:
    """What the checks that see every run make of this one."""
    judgement = Judgement()
    for check in checks_for(subject, run, Stage.EVERY_RUN):
        try:
            for note in notes_of(check, subject, run):
                judgement.add(note)
        except SpecError:
            # A reference that takes indices from the result fails on poison, and that is the kernel's fault.
            if not (run.poisoned and subject.reference_follows_run and subject.makes("unwritten")):
                raise
    return judgement


def _needs_met(subject: Subject, run: Run) -> Need:
    met = Need.REPLAY if isinstance(subject, Replayed) else Need.ROLES
    if subject.is_call:
        met |= Need.CALL
    if subject.runs_on.mode is not Mode.INTERPRETER:
        met |= Need.COMPILER
    if run.inspected:
        met |= Need.MEMORY
    if run.inspected and not run.error and not subject.raises:
        met |= Need.OUTPUTS
        if subject.has_reference:
            met |= Need.REFERENCE
    return met
