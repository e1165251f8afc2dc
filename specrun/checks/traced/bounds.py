"""No access lies outside the elements of its tensor, even if its value is thrown away.

The interpreter stops at such an access by itself, so only a GPU's trace has any to tell.
"""

from collections.abc import Iterator

from specrun.checks.traced.shared import gaps, seen_in_trace, trace_of
from specrun.engine.check import Note
from specrun.engine.run import Run
from specrun.engine.subject import Subject


def check(subject: Subject, run: Run) -> Iterator[Note]:
    yield from gaps(subject, run, "bounds")
    for finding in trace_of(subject, run).strays:
        yield seen_in_trace(finding, run)
