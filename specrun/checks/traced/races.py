"""No two programs touch one byte, one of them with a plain store, unless atomics order them.

Nor does a plain load beside atomics make an address, nor do two programs share an atomic of the scope `cta`.
"""

from collections.abc import Iterator

from specrun.backends.trace_results import Conflict, Lack
from specrun.checks.traced.shared import (
    WAIT_IN_FULL,
    affected,
    conflicts_among,
    deed,
    gaps,
    named,
    program_of,
    quoted,
    seen_in_trace,
    trace_of,
    traced_run,
)
from specrun.engine.check import Note
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.notes import Advice, waiver
from specrun.model.outcome import Finding, Kind

_MENDS = {
    Lack.SEM: 'the atomics between them order nothing: release with sem="release", acquire with sem="acquire", '
    'and keep the scope "gpu"',
    Lack.BARRIER: "one warp makes the atomic and does not wait for the others: put tl.debug_barrier() between it "
    "and the access",
    Lack.EARLIER_ACCESS: "if a lock or a flag should order them, make both accesses after acquiring it and before "
    "releasing it",
}


def check(subject: Subject, run: Run) -> Iterator[Note]:
    yield from gaps(subject, run, "races")
    trace = trace_of(subject, run)
    races = conflicts_among(trace.races, traced_run(subject, run))
    if trace.too_long and not races:
        message = f"a launch is too long to be checked for races: {trace.too_long}"
        hints = (Advice("check-smaller", "check it at a smaller size"), waiver("races"))
        yield Finding(Kind.SPEC, message, hints=hints, code="trace-too-long")
    for race in races:
        store, other, tensor = race.store, race.other, race.element.tensor
        message = (
            f"{named(race.element)}: {program_of(store)} {deed(subject, store)} "
            f"while {program_of(other)} {deed(subject, other)}, and nothing orders them"
        )
        details = (*quoted(subject, (store.file, store.line), (other.file, other.line)), affected(race.count, tensor))
        at = subject.locate(store.file, store.line)
        finding = Finding(Kind.RACE, message, tensor, at, details=details, hints=(_mend(race),))
        yield seen_in_trace(finding, run)


def _mend(race: Conflict) -> Advice:
    if race.store.is_atomic and race.other.is_atomic:
        return Advice(
            "widen-scope", 'an atomic of the scope "cta" is atomic only within one program: keep the scope "gpu"'
        )
    if race.lack is Lack.COMPLETION:
        return WAIT_IN_FULL
    if race.store.is_atomic and race.lack in (Lack.ATOMICS, Lack.EARLIER_ACCESS):
        hint = "the load may be stale: use the value that the atomic returns, or load only after acquiring"
        return Advice("use-the-atomics-result", hint)
    if race.lack is not Lack.ATOMICS:
        return Advice("order-programs", _MENDS[race.lack])
    if race.other.is_atomic:
        hint = "programs start in any order: set it before the launch, or change it with atomics only"
        return Advice("set-before-launch", hint)
    if race.other.is_write:
        hint = "they store different values: check the mask and the offsets, so that each element has one program"
        return Advice("one-program-each", hint)
    hint = "programs run in any order: combine with an atomic, store to a second tensor, or make two launches"
    return Advice("combine-atomically", hint)
