"""No two programs touch one byte, one of them with a plain store, unless atomics order them."""

from collections.abc import Iterator

from specrun.backends.sightings import Conflict, Lack
from specrun.checks.traced.shared import affected, deed, gaps, named, program_of, quoted, seen_in_trace, trace_of
from specrun.engine.check import Note
from specrun.engine.run import Run
from specrun.engine.subject import Subject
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
    for race in trace_of(subject, run).races:
        store, other, tensor = race.store, race.other, race.element.tensor
        message = (
            f"{named(race.element)}: {program_of(store)} {deed(subject, store)} "
            f"while {program_of(other)} {deed(subject, other)}, and nothing orders them"
        )
        details = (*quoted(subject, (store.file, store.line), (other.file, other.line)), affected(race.count, tensor))
        at = subject.locate(store.file, store.line)
        finding = Finding(Kind.RACE, message, tensor, at, details=details, hints=(_mend(race),))
        yield seen_in_trace(finding, run)


def _mend(race: Conflict) -> str:
    if race.lack is not Lack.ATOMICS:
        return _MENDS[race.lack]
    if race.other.is_atomic:
        return "programs start in any order: set it before the launch, or change it with atomics only"
    if race.other.is_write:
        return "they store different values: check the mask and the offsets, so that each element has one program"
    return "programs run in any order: combine with an atomic, store to a second tensor, or make two launches"
