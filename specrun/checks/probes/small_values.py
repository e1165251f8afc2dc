"""The outputs are right for small values, beside which an eps is no longer negligible."""

from collections.abc import Iterator

from specrun.backends.kernel_code import text_with_helpers
from specrun.checks.probes.trial import open_floats, trials
from specrun.engine.check import Note
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.change import Probe

SMALL = "normal(0, 0.001)"


def check(subject: Subject, run: Run) -> Iterator[Note]:
    return trials(subject, run, "small-values", _probes(subject, run))


def _probes(subject: Subject, run: Run) -> Iterator[Probe]:
    names = open_floats(subject)
    for name in names:
        yield Probe(f"small values in {name}", ((name, SMALL),))
    # The norm of a sum, such as `x + residual`, is small only if all its terms are.
    if any("sqrt" in text_with_helpers(kernel.function) for kernel in run.kernels):
        largest = max((subject.tensors[name].geometry.count for name in names), default=0)
        terms = [name for name in names if subject.tensors[name].geometry.count == largest]
        if len(terms) > 1:
            yield Probe(f"small values in {', '.join(terms)}", tuple((name, SMALL) for name in terms))
