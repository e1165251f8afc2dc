"""The backward pass is right for the cotangent of `y.sum().backward()`, which is one number with strides of 0."""

from collections.abc import Iterator

from specrun.checks.probes.trial import trials
from specrun.engine.check import Note
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.change import Probe
from specrun.tensors.layouts import CONSTANT


def check(subject: Subject, run: Run) -> Iterator[Note]:
    if any(each.numel() > 1 for each in run.cotangents.values()):
        yield from trials(subject, run, "layouts", [Probe("a cotangent whose strides are 0", cotangent=CONSTANT)])
