"""The outputs are right where inputs are infinite, as masked scores are."""

from collections.abc import Iterator

from specrun.checks.probes.trial import open_floats, trials
from specrun.engine.check import Note
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.change import Counting, Probe


def check(subject: Subject, run: Run) -> Iterator[Note]:
    return trials(subject, run, "infinities", _probes(subject))


def _probes(subject: Subject) -> Iterator[Probe]:
    for name in open_floats(subject):
        tensor = subject.tensors[name]
        if tensor.dtype.itemsize == 1:  # most kinds of float8 have no infinity
            continue
        count, columns = tensor.geometry.count, (tensor.geometry.shape or (1,))[-1]
        # Most of the first row, so that a kernel's whole first block is; and, if there are others, all of the last.
        masked = f"arange() < {max(1, columns * 15 // 16)}"
        if count > columns:
            masked = f"({masked}) | (arange() >= {count - columns})"
        for value, where in (("-inf", masked), ("inf", f"arange() == {columns // 2}")):
            values = ((name, f"torch.where({where}, {value}, normal())"),)
            yield Probe(f"{value} in {name}", values, counting=Counting.INFINITIES, gradients=value == "-inf")
