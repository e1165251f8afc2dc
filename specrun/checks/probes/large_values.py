"""The outputs are right for large values, where an exponential or a square overflows unless it is kept from it."""

from collections.abc import Iterator

from specrun.checks.probes.trial import open_floats, trials
from specrun.engine.check import Note
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.change import Probe
from specrun.model.notes import Advice, NotChecked

SCALE = 100


def check(subject: Subject, run: Run) -> Iterator[Note]:
    # This is the first probe of values, and speaks for all. No name is given, so that a whole run gets one line.
    if subject.freedom.stated and subject.has_reference:
        yield NotChecked("stated-values", "probes of float inputs whose values are fixed", Advice("open-values"))
    yield from trials(subject, run, "large-values", _probes(subject))


def _probes(subject: Subject) -> Iterator[Probe]:
    names = open_floats(subject)
    for name in names:
        clamp = ".clamp(lowest, highest)" if subject.tensors[name].dtype.itemsize == 1 else ""
        yield Probe(f"large values in {name}", ((name, f"normal(0, {SCALE}){clamp}"),), growth=SCALE)
    # Every exponential underflows here, unless the maximum that is taken off is the true one.
    if names:
        name = max(names, key=lambda name: subject.tensors[name].geometry.count)
        yield Probe(f"large negative values in {name}", ((name, "uniform(-240, -120)"),), growth=2 * SCALE)
