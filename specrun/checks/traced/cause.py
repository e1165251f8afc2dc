"""On a GPU a race may well spoil the values. Then the trace names it, as the cause of that failure."""

from dataclasses import replace

from specrun.engine.check import notes_of
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.outcome import Finding, Kind

_FILES = ("traced.bounds", "traced.races", "traced.barriers")


def in_the_trace(subject: Subject, run: Run, findings: list[Finding]) -> list[Finding] | None:
    for check in subject.checks:
        notes = notes_of(check, subject, run) if check.listed.file in _FILES else ()
        if causes := [note for note in notes if isinstance(note, Finding) and note.kind is not Kind.SPEC]:
            return [*causes, *(replace(symptom, hints=()) for symptom in findings)]
    return None
