"""Each autotune config is right alone. While tuning, a good config writes what a bad one leaves out."""

from collections.abc import Iterator

from specrun.engine.pins import rounds
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.change import Change


def check(subject: Subject, run: Run) -> Iterator[Change]:
    for labels in rounds(run.launches):
        yield Change(configs=labels)
