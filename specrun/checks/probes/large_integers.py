"""Integer outputs are exact for integers that float32 cannot hold."""

from collections.abc import Iterator

from specrun.checks.probes.trial import trials
from specrun.engine.check import Note
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.change import Probe


def check(subject: Subject, run: Run) -> Iterator[Note]:
    dtypes = {name: subject.tensors[name].dtype for name in subject.freedom.values}
    probes = [
        Probe(f"integers that float32 cannot hold in {name}", ((name, "2 * integers(2**23, 2**24) + 1"),))
        for name, dtype in dtypes.items()
        if not dtype.is_floating_point and dtype.itemsize >= 4
    ]
    return trials(subject, run, "large-integers", probes)
