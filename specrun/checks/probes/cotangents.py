"""The backward pass leaves its cotangent alone: another branch of the graph may share it."""

from collections.abc import Iterator

from specrun.checks.probes.spoilt import spoilt_finding
from specrun.engine.check import Note
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.notes import Advice


def check(subject: Subject, run: Run) -> Iterator[Note]:
    hint = "write the gradient to a tensor of its own: in x + f(x), both branches are given the same cotangent"
    for each in run.spoilt:
        yield spoilt_finding("cotangents", each, "overwritten by the backward pass", Advice("own-gradient", hint))
