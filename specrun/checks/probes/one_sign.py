"""The outputs are right when all values have one sign: then a zero that stands in for padding wins a maximum."""

from collections.abc import Iterator

from specrun.checks.probes.trial import open_floats, trials
from specrun.engine.check import Note
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.change import Probe

POSITIVE, NEGATIVE = "uniform(0.5, 3)", "uniform(-3, -0.5)"


def check(subject: Subject, run: Run) -> Iterator[Note]:
    return trials(subject, run, "one-sign", _probes(open_floats(subject)))


def _probes(names: list[str]) -> Iterator[Probe]:
    if not names:
        return
    for sign, values in (("negative", NEGATIVE), ("positive", POSITIVE)):
        yield Probe(f"only {sign} values in {', '.join(names)}", tuple((name, values) for name in names), growth=2)
    first, *others = names
    if others:  # so that their products are all negative too
        mixed = ((first, NEGATIVE), *((name, POSITIVE) for name in others))
        yield Probe(f"only negative values in {first}, and positive ones in {', '.join(others)}", mixed, growth=2)
