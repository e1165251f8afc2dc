"""Nothing is loaded from `torch.empty` memory or an `out` tensor before it is written.

Such a load gives the poison. So may a right value, but it cannot give a second poison too.
"""

from collections.abc import Iterator
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from specrun.backends.trace_results import Element
from specrun.checks.traced.shared import affected, gaps, named, quoted, run_traced, seen_in_trace, trace_of, traced_run
from specrun.engine.check import Note
from specrun.engine.granted import differ
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.case import Role
from specrun.model.change import Fill
from specrun.model.location import place
from specrun.model.notes import Advice, NotChecked, Weak
from specrun.model.outcome import Finding, Kind

_HINT = Advice("initialise")
_idle: WeakKeyDictionary[Subject, set[tuple[str, str, int]]] = WeakKeyDictionary()  # loads that have had their warning


def check(subject: Subject, run: Run) -> Iterator[Note]:
    yield from gaps(subject, run, "uninitialised")
    if not (suspects := trace_of(subject, run).poison_loads):
        return
    other_poison = replace(run.change, filling=replace(run.change.filling, poison=Fill.HIGH))
    idle = _idle.setdefault(subject, set())
    if suspects.keys() <= idle:  # under another config; unless a result now depends on them, a trace has no news
        if run.ignores_poison:
            return
        untraced = subject.run(other_poison)
        if not untraced.error and not _output_that_differs(traced_run(subject, run), untraced):
            return
    second = run_traced(subject, other_poison)
    if second.error:
        yield NotChecked(
            "second-poison-raised", "loads of unwritten memory: the run with a second poison raised an exception"
        )
        return
    again = second.launches.trace.poison_loads if second.launches.trace else {}
    for (tensor, file, line), loads in suspects.items():
        if (tensor, file, line) not in again:
            continue
        offsets = loads.offsets[np.isin(loads.marks, again[tensor, file, line].marks)]
        if not offsets.size:
            continue
        at = subject.locate(file, line)
        element = Element(tensor, loads.geometry, int(offsets.min()))
        what = f"{named(element)}: is loaded at {place(at)} before it is written"
        if output := _output_that_differs(traced_run(subject, run), second):
            details = (*quoted(subject, (file, line)), affected(np.unique(offsets).size, tensor))
            message = f"{what}, and {output} depends on it"
            finding = Finding(Kind.UNINITIALISED, message, output, at, details=details, hints=(_HINT,), source=tensor)
            yield seen_in_trace(finding, run)
        else:
            idle.add((tensor, file, line))
            yield Weak("idle-load", f"{what}, though no result depends on it here", _HINT)


def _output_that_differs(first: Run, second: Run) -> str | None:
    """By more than rounding, and apart from what was never written at all."""
    scratch = {name for name, tensor in first.tensors.items() if tensor.role is Role.SCRATCH}
    mine, theirs = first.produced, second.produced
    paths = (path for path in mine if path in theirs and path not in scratch and path not in second.poisoned)
    return next((path for path in paths if differ(first, path, mine[path], theirs[path])), None)
