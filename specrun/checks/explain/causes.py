"""Each function tries one cause of wrong values. It gives the findings with that cause, or None."""

from dataclasses import replace
from typing import Any

from specrun.checks.upcast import ADVICE, changed_by_upcasting
from specrun.compare.tolerance import Tolerance
from specrun.compare.values import compare
from specrun.engine.check import judge
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.change import Change, Fill, Filling
from specrun.model.outcome import Finding, Kind
from specrun.model.signals import DeviceFault
from specrun.model.target import Mode
from specrun.tensors.convert import bits_of
from specrun.tensors.layouts import geometry

MOST_SUSPECTS = 12


def upcasting(subject: Subject, run: Run, findings: list[Finding]) -> list[Finding] | None:
    first, *rest = findings
    if first.check != "values" or run.error or first.output not in (changed_by_upcasting(subject, run) or ()):
        return None
    message = f"{first.message}; upcasting changes what the reference means, so try `upcast: false`"
    return [replace(first, message=message, hints=(ADVICE,)), *rest]


def chance(subject: Subject, run: Run, findings: list[Finding]) -> list[Finding] | None:
    if not _differs(subject, run, run.change):
        return None
    return _with_hint(
        findings, "another run gave other values: look for a race, or for state that is kept between calls"
    )


def uninitialised_read(subject: Subject, run: Run, findings: list[Finding]) -> list[Finding] | None:
    poisoned = [name for name, was_poisoned in run.guarded.items() if was_poisoned]
    if not poisoned or not _differs(subject, run, _filled(run, poison=Fill.ZERO)):
        return None
    output = findings[0].output or "the result"
    source = f": {poisoned[0]}" if len(poisoned) == 1 and poisoned[0] != output else ""
    message = f"{output}: depends on uninitialised memory, which is read before it is written{source}"
    details = (f"these start uninitialised: {', '.join(poisoned)}",) if len(poisoned) > 1 else ()
    hint = "to add to a tensor, start it from `values` in the spec, or from torch.zeros in a call"
    return _led_by(Finding(Kind.UNINITIALISED, message, findings[0].output, details=details, hints=(hint,)), findings)


def stray_read(subject: Subject, run: Run, findings: list[Finding]) -> list[Finding] | None:
    has_seen_every_address = subject.runs_on.mode is not Mode.GPU and subject.makes("bounds")
    if has_seen_every_address or not _differs(subject, run, _filled(run, guards=Fill.ZERO)):
        return None
    suspects = list(run.guarded)[:MOST_SUSPECTS]
    read = [name for name in suspects if _differs(subject, run, _filled(run, zero_around=frozenset({name})))]
    message = (
        f"{' and '.join(read) or 'a tensor'}: is read out of bounds; "
        f"{findings[0].output or 'the result'} changes with what lies around its elements"
    )
    hint = "check the mask and the strides of each load; --spec-target interpreter gives the line and the address"
    return _led_by(Finding(Kind.STRAY_READ, message, read[0] if read else None, hints=(hint,)), findings)


def kept_state(subject: Subject, run: Run, findings: list[Finding]) -> list[Finding] | None:
    """The first run passed, and the causes above show that the fills are not what made the difference."""
    if run.change.filling == Filling():
        return None
    hint = "the first run was right and a later one is not: is state kept between calls, outside `tensors`?"
    return _with_hint(findings, hint)


def layout(subject: Subject, run: Run, findings: list[Finding]) -> list[Finding] | None:
    geometries = [tensor.geometry for tensor in run.tensors.values()]
    laid_out = [each for each in geometries if each != geometry(each.shape, "contiguous")]
    if not laid_out:
        return None
    plain = _rerun(subject, replace(run.change, contiguous=True))
    if plain.error or judge(subject, plain).findings:
        return None
    if any(each.far_pitch for each in laid_out):
        cause = "right when the rows lie close, so an offset overflows int32"
    elif all(each.misalignment for each in laid_out):
        cause = "right on contiguous tensors, so alignment is assumed"
    else:
        cause = "right on contiguous tensors, so a stride is assumed"
    first, *rest = findings
    return [replace(first, message=f"{first.message}; {cause}", hints=()), *rest]


def _with_hint(findings: list[Finding], hint: str) -> list[Finding]:
    first, *rest = findings
    return [replace(first, hints=(hint, *first.hints)), *rest]


def _led_by(cause: Finding, symptoms: list[Finding]) -> list[Finding]:
    cause = replace(cause, check=symptoms[0].check, change=symptoms[0].change)
    return [cause, *(replace(symptom, hints=()) for symptom in symptoms)]


def _filled(run: Run, **fills: Any) -> Change:
    return replace(run.change, filling=replace(run.change.filling, **fills))


def _rerun(subject: Subject, change: Change) -> Run:
    run = subject.run(change)
    if isinstance(run.error, DeviceFault):
        raise run.error
    return run


def _differs(subject: Subject, run: Run, change: Change) -> bool:
    """By more than rounding, which the order of atomics alone can change."""
    other = _rerun(subject, change)
    if other.error:
        return False
    for path in run.produced.keys() & other.produced.keys():
        mine, theirs = run.produced[path], other.produced[path]
        if path in run.poisoned and mine.shape == theirs.shape:  # its author has waived these elements
            mine, theirs = (bits_of(each)[~run.poisoned[path]].view(each.dtype) for each in (mine, theirs))
        if compare(path, theirs, mine, Tolerance()).finding:
            return True
    return False
