"""The outputs are right for large values, where an exponential or a square overflows unless it is kept from it."""

import math
from collections.abc import Iterator

from specrun.checks.probes.trial import open_floats, trials
from specrun.engine.check import Note
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.change import Probe
from specrun.model.notes import Advice, NotChecked

SCALE = 100
FIRST, LAST = 80, 120  # the outliers in a row; the last wins a maximum of absolute values too


def check(subject: Subject, run: Run) -> Iterator[Note]:
    # This is the first probe of values, and speaks for all. No name is given, so that a whole run gets one line.
    if subject.freedom.stated and subject.has_reference:
        yield NotChecked("stated-values", "probes of float inputs whose values are fixed", Advice("open-values"))
    yield from trials(subject, run, "large-values", _probes(subject, run))


def _probes(subject: Subject, run: Run) -> Iterator[Probe]:
    names = open_floats(subject)
    if not names:
        return
    for name in names:
        yield Probe(f"large values in {name}", (_clamped(subject, name, f"normal(0, {SCALE})"),), growth=SCALE)
    # Every exponential underflows here, unless the maximum that is taken off is the true one.
    largest = max(names, key=lambda name: subject.tensors[name].geometry.count)
    yield Probe(f"large negative values in {largest}", ((largest, "uniform(-240, -120)"),), growth=2 * SCALE)
    if not subject.reference_reduces:  # which the probes above have shown
        return
    # In a long row, one ordinary element hardly ever decides a maximum, and is too small a share of a sum to be missed.
    yield _outliers(subject, names, 1)
    has_one_row = math.prod(subject.tensors[largest].geometry.shape[:-1]) == 1
    if has_one_row or any(pair.got.numel() == 1 for pair in subject.reference(run).comparable(run).values()):
        yield _outliers(subject, names, -1)


def _outliers(subject: Subject, names: list[str], sign: int) -> Probe:
    """At both ends of the first and the last row, so that each end of each dimension has one of either sign."""
    values = []
    for turn, name in enumerate(names):
        geometry = subject.tensors[name].geometry
        count, columns = geometry.count, (geometry.shape or (1,))[-1]
        corners = {0: FIRST, count - columns: -FIRST, columns - 1: -LAST, count - 1: LAST}
        divisor = sign * (1 + turn % 2)  # or a difference of two inputs would have none
        terms = "".join(f" {value // divisor:+} * (arange() == {index})" for index, value in corners.items())
        values.append(_clamped(subject, name, f"normal(){terms}"))
    growth = SCALE if len(names) == 1 else SCALE**2  # those of two inputs may be multiplied
    return Probe(f"large values at the ends of {', '.join(names)}", tuple(values), growth=growth)


def _clamped(subject: Subject, name: str, expression: str) -> tuple[str, str]:
    if subject.tensors[name].dtype.itemsize == 1:
        return name, f"({expression}).clamp(lowest, highest)"
    return name, expression
