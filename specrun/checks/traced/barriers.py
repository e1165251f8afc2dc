"""No warp loads or overwrites what another warp of its program stores, unless a barrier lies between.

For a store by descriptor no barrier is enough: the program must wait until that store is complete.
"""

from collections.abc import Iterator

from specrun.backends.trace_results import Lack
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
from specrun.model.notes import Advice
from specrun.model.outcome import Finding, Kind


def check(subject: Subject, run: Run) -> Iterator[Note]:
    yield from gaps(subject, run, "barriers")
    found = conflicts_among(trace_of(subject, run).missing_barriers, traced_run(subject, run))
    for element, count, store, other, lack in found:
        lines = quoted(subject, (store.file, store.line), (other.file, other.line))
        if lack is Lack.COMPLETION:
            what = (
                f"{program_of(store)} {deed(subject, store)} and {deed(subject, other)}, before the store is complete"
            )
            advice = WAIT_IN_FULL
        else:
            what = (
                f"in {program_of(store)}, warp {store.warp} {deed(subject, store)} "
                f"and warp {other.warp} {deed(subject, other)}, with no barrier between"
            )
            hint = "put tl.debug_barrier() between the two: the warps of a program do not run in step"
            if len(lines) == 1 and other.is_write:
                hint = "if one store has the address twice, mask one of them; in a loop, add tl.debug_barrier()"
            advice = Advice("add-barrier", hint)
        details, at = (*lines, affected(count, element.tensor)), subject.locate(other.file, other.line)
        finding = Finding(
            Kind.BARRIER, f"{named(element)}: {what}", element.tensor, at, details=details, hints=(advice,)
        )
        yield seen_in_trace(finding, run)
