"""The outputs are right when many values are equal, and lie halfway between two integers."""

from collections.abc import Iterator

from specrun.checks.probes.trial import open_floats, trials
from specrun.engine.check import Note
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.change import Counting, Probe


def check(subject: Subject, run: Run) -> Iterator[Note]:
    names = open_floats(subject)
    values = tuple((name, "integers(-3, 3) + 0.5") for name in names)
    probe = Probe(f"ties in {', '.join(names)}", values, growth=2, counting=Counting.TIES)
    return trials(subject, run, "ties", [probe] if names else [])
