"""No warp loads or overwrites what another warp of its program stores, unless a barrier lies between."""

from collections.abc import Iterator

from specrun.checks.traced.shared import affected, deed, gaps, named, program_of, quoted, seen_in_trace, trace_of
from specrun.engine.check import Note
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.outcome import Finding, Kind


def check(subject: Subject, run: Run) -> Iterator[Note]:
    yield from gaps(subject, run, "barriers")
    for element, count, store, other, _ in trace_of(subject, run).missing_barriers:
        message = (
            f"{named(element)}: in {program_of(store)}, warp {store.warp} {deed(subject, store)} "
            f"and warp {other.warp} {deed(subject, other)}, with no barrier between"
        )
        lines = quoted(subject, (store.file, store.line), (other.file, other.line))
        hint = "put tl.debug_barrier() between the two: the warps of a program do not run in step"
        if len(lines) == 1 and other.is_write:
            hint = "if one store has the address twice, mask one of them; in a loop, add tl.debug_barrier()"
        details, at = (*lines, affected(count, element.tensor)), subject.locate(other.file, other.line)
        finding = Finding(Kind.BARRIER, message, element.tensor, at, details=details, hints=(hint,))
        yield seen_in_trace(finding, run)
