"""A call leaves the result of the call before it alone."""

from collections.abc import Iterator
from dataclasses import replace

from specrun.checks.probes.second_call import SECOND_CALL
from specrun.checks.probes.spoilt import spoilt_finding
from specrun.checks.probes.trial import attempt
from specrun.engine import outputs
from specrun.engine.check import NotChecked, Note
from specrun.engine.run import Run, cotangent_name
from specrun.engine.subject import Subject
from specrun.model.signals import SpecError, Unsupported


def check(subject: Subject, run: Run) -> Iterator[Note]:
    if not outputs.tensors_in("result", run.result):
        return
    try:
        second = attempt(subject, run, SECOND_CALL)
    except Unsupported as why:
        yield NotChecked(f"earlier-results: {why}")
    except SpecError:
        yield NotChecked("earlier-results: the spec's own Python fails on other values")
    else:
        cotangents, hint = set(map(cotangent_name, second.cotangents)), "return a new tensor, not a buffer that is kept"
        for each in second.spoilt:
            if each.name not in cotangents:
                yield replace(spoilt_finding("earlier-results", each, "overwritten", hint), change=second.change)
