"""No result depends on what `torch.empty` left in a tensor.

This finds by values what the trace's loads do not show: an atomic on unwritten memory, or a load outside its sample.
"""

from collections.abc import Iterator

import torch

from specrun.compare.mismatch import mismatch
from specrun.engine.check import NotChecked, Note
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.change import Change, Fill, Filling
from specrun.model.outcome import Kind
from specrun.subjects.launch.differences import apart, are_equal, draws_tickets, precision_of, source_of, widened
from specrun.subjects.launch.subject import LaunchSubject


def check(subject: Subject, run: Run) -> Iterator[Note]:
    assert isinstance(subject, LaunchSubject)
    trace = run.launches.trace
    saw_every_load = trace is not None and not trace.needs_run and None not in trace.unchecked.values()
    if all(original.unwritten is None for original in subject.originals):
        return
    if saw_every_load and "atomic_" not in source_of(subject.launch.function):
        return
    second = subject.run(Change(Filling(poison=Fill.LOW)))
    if second.error:
        yield NotChecked("loads of unwritten memory: the run with a second poison raised an exception")
        return
    for original in subject.originals:
        one, other = run.after[original.name], second.after[original.name]
        if are_equal(one, other):
            continue
        # The order of atomics moves results a little, and tickets move them about. The poison makes them NaN.
        depends = torch.zeros_like(one, dtype=torch.bool)
        if one.is_floating_point():
            depends = widened(one).isnan() != widened(other).isnan()
        if original.unwritten is not None and not draws_tickets(subject):
            gross = 0.5 if "atomic_" in source_of(subject.launch.function) else precision_of(subject)
            depends |= original.unwritten & apart(other, one, gross)
        elif original.unwritten is not None and not one.is_floating_point():
            # A counter that nothing has cleared ends as far from the one poison as from the other.
            counted = one - original.poison(Fill.MARKED) == other - original.poison(Fill.LOW)
            depends = original.unwritten & counted
        if depends.any():
            state, verbs = "on memory that nothing has written", ("depends", "depend")
            yield mismatch(Kind.UNINITIALISED, original.name, state, depends, one, None, verbs=verbs)
            return
