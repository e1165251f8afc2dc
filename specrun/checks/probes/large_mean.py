"""The outputs are right for values whose mean is far larger than their spread, where a one-pass variance cancels."""

from collections.abc import Iterator

from specrun.checks.probes.trial import open_floats, trials
from specrun.engine.check import Note
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.backends import Ability
from specrun.model.change import Probe, Widening

MEAN, MEAN_IN_FLOAT64 = 1000, 30_000_000  # its square leaves about one digit of the variance


def check(subject: Subject, run: Run) -> Iterator[Note]:
    return trials(subject, run, "large-mean", _probes(subject))


def _probes(subject: Subject) -> Iterator[Probe]:
    """Gradients do not count: a right backward pass multiplies its rounding errors by the mean."""
    for name in open_floats(subject):
        size, words = subject.tensors[name].dtype.itemsize, f"a large mean in {name}"
        values = ((name, f"normal({MEAN_IN_FLOAT64 if size == 8 else MEAN}, 1)"),)
        if size > 1:
            yield Probe(words, values, gradients=False)
        # In 16 bits, one rounding of such a value is as large as the spread, and excuses nearly any error.
        if size == 2 and subject.makes("logic") and Ability.WIDENS in subject.backend.abilities:
            yield Probe(f"{words}, in float32", values, gradients=False, widening=Widening(32, redrawn=True))
