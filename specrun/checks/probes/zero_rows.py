"""The outputs are right for rows of zeros, such as padding, whose norm or maximum is zero too."""

import math
from collections.abc import Iterator

from specrun.checks.probes.trial import open_floats, trials
from specrun.engine.check import Note
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.change import Probe


def check(subject: Subject, run: Run) -> Iterator[Note]:
    return trials(subject, run, "zero-rows", _probes(subject))


def _probes(subject: Subject) -> Iterator[Probe]:
    shapes = {name: subject.tensors[name].geometry.shape for name in open_floats(subject)}
    matrices = [name for name, shape in shapes.items() if math.prod(shape[:-1]) > 1]
    # Each has other rows than the next, so that one's zeros do not hide another's.
    rows = tuple(
        (name, f"torch.where(arange() // {shapes[name][-1]} % {len(matrices) + 1} == {turn}, 0, normal())")
        for turn, name in enumerate(matrices)
    )
    if rows:
        yield Probe(f"rows of zeros in {', '.join(matrices)}", rows)
    # One by one, since a reference may have no value where all are zero. These have no rows, or are scaled as a whole.
    for name in shapes:
        if name not in matrices:
            yield Probe(f"only zeros in {name}", ((name, "0"),))
    if matrices:
        yield Probe(f"only zeros in {', '.join(matrices)}", tuple((name, "0") for name in matrices))
