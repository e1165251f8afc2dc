"""A NaN reaches the outputs that depend on it, and no others."""

from collections.abc import Iterator

from specrun.checks.probes.trial import open_floats, trials
from specrun.engine.check import Note
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.change import Counting, Probe


def check(subject: Subject, run: Run) -> Iterator[Note]:
    return trials(subject, run, "nan-values", _probes(subject))


def _probes(subject: Subject) -> Iterator[Probe]:
    for name in open_floats(subject):
        # Only a few, at different places in their rows, so that other results stay finite.
        step = subject.tensors[name].geometry.count // 2 + 1
        values = ((name, f"torch.where(arange() % {step} == {step // 3}, nan, normal())"),)
        # Each of torch's backward passes has its own way with NaN.
        yield Probe(f"NaN in {name}", values, counting=Counting.NAN, gradients=False)
