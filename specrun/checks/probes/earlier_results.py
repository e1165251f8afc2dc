"""A call leaves the result of the call before it alone."""

from collections.abc import Iterator
from dataclasses import replace

from specrun.checks.probes.second_call import SECOND_CALL
from specrun.checks.probes.spoilt import spoilt_finding
from specrun.checks.probes.trial import attempt
from specrun.engine.check import Note
from specrun.engine.run import Run, cotangent_name
from specrun.engine.subject import Subject
from specrun.model.notes import Advice, NotChecked
from specrun.model.signals import SpecError, Unsupported
from specrun.tensors import nested


def check(subject: Subject, run: Run) -> Iterator[Note]:
    if not nested.tensors_by_path("result", run.result):
        return
    try:
        second = attempt(subject, run, SECOND_CALL)
    except Unsupported as why:
        yield NotChecked(why.code, f"earlier-results: {why}")
    except SpecError:
        yield NotChecked(
            "reference-fails", "earlier-results: the reference, or what makes the inputs, fails on other values"
        )
    else:
        cotangents = set(map(cotangent_name, second.cotangents))
        hint = Advice("fresh-result", "return a new tensor, not a buffer that is kept")
        for each in second.spoilt:
            if each.name not in cotangents:
                yield replace(spoilt_finding("earlier-results", each, "overwritten", hint), change=second.change)
