"""The outputs stay right when poison and guard zones hold the highest value, and then the lowest.

They hold NaN at first, which spoils any sum. But a maximum drops a NaN, and so would hide a stray read.
"""

from collections.abc import Iterator
from dataclasses import replace

from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.change import Change, Fill, Filling


def check(subject: Subject, run: Run) -> Iterator[Change]:
    if run.launches.can_hide_fills:
        for fill in (Fill.HIGH, Fill.LOW):
            yield replace(run.change, filling=Filling(guards=fill, poison=fill))
