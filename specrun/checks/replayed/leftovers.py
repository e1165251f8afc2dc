"""No result depends on what `torch.empty` left in a tensor.

This finds by values what the trace's loads do not show: an atomic on unwritten memory, or a load that was not traced.
"""

from collections.abc import Iterator
from dataclasses import replace

import torch

from specrun.backends.kernel_code import text_with_helpers
from specrun.checks.replayed.differences import apart, draws_tickets, precision_of, widened
from specrun.compare.mismatch import mismatch
from specrun.engine.check import Note
from specrun.engine.run import Run
from specrun.engine.subject import Replayed
from specrun.model.change import Fill, Filling
from specrun.model.notes import Advice, NotChecked
from specrun.model.outcome import Kind
from specrun.tensors.convert import are_identical


def check(subject: Replayed, run: Run) -> Iterator[Note]:
    trace = run.launches.trace
    saw_every_load = trace is not None and trace.is_whole and all(gap.check for gap in trace.unchecked)
    if all(start.unwritten is None for start in subject.starts):
        return
    if saw_every_load and "atomic_" not in text_with_helpers(subject.function):
        return
    second = subject.run(replace(run.change, filling=Filling(poison=Fill.LOW)))
    if second.error:
        yield NotChecked(
            "second-poison-raised", "loads of unwritten memory: the run with a second poison raised an exception"
        )
        return
    for start in subject.starts:
        one, other = run.after[start.name], second.after[start.name]
        if are_identical(one, other):
            continue
        # The order of atomics moves results a little, and tickets move them about. The poison makes them NaN.
        depends = torch.zeros_like(one, dtype=torch.bool)
        if one.is_floating_point():
            depends = widened(one).isnan() != widened(other).isnan()
        if start.unwritten is not None and not draws_tickets(subject):
            gross = 0.5 if "atomic_" in text_with_helpers(subject.function) else precision_of(subject)
            depends |= start.unwritten & apart(other, one, gross)
        elif start.unwritten is not None and not one.is_floating_point():
            # A counter that nothing has cleared ends as far from the one poison as from the other.
            counted = one - start.poison(Fill.MARKED) == other - start.poison(Fill.LOW)
            depends = start.unwritten & counted
        if depends.any():
            state, verbs = "on memory that nothing has written", ("depends", "depend")
            yield mismatch(
                Kind.UNINITIALISED, start.name, state, depends, one, None, hints=(Advice("initialise"),), verbs=verbs
            )
            return
