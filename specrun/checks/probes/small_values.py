"""The outputs are right for small values, beside which an eps is no longer negligible."""

from collections.abc import Iterator

from specrun.checks.probes.trial import open_floats, trials
from specrun.engine.check import Note
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.change import Probe


def check(subject: Subject, run: Run) -> Iterator[Note]:
    probes = [Probe(f"small values in {name}", ((name, "normal(0, 0.001)"),)) for name in open_floats(subject)]
    return trials(subject, run, "small-values", probes)
