"""Each function tries one cause of wrong values. It gives the findings with that cause, or None.

The reruns have zeros as poison, then zeros in the guard zones, then contiguous tensors. Whichever of them changes the
result points to the cause.
"""

from dataclasses import replace
from typing import Any

from specrun.checks.upcast import changed_by_upcasting
from specrun.engine.check import judge
from specrun.engine.granted import differ
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.change import Change, Fill, Filling
from specrun.model.notes import Advice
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
    message = f"{first.message}; upcasting changes what the reference means"
    return [replace(first, message=message, hints=(Advice("no-upcast"),)), *rest]


def chance(subject: Subject, run: Run, findings: list[Finding]) -> list[Finding] | None:
    if not _differs(subject, run, run.change):
        return None
    return _with_hint(
        findings,
        Advice(
            "not-repeatable", "another run gave other values: look for a race, or for state that is kept between calls"
        ),
    )


def uninitialised_read(subject: Subject, run: Run, findings: list[Finding]) -> list[Finding] | None:
    poisoned = [name for name, was_poisoned in run.guarded.items() if was_poisoned]
    if not poisoned or not _differs(subject, run, _filled(run, poison=Fill.ZERO)):
        return None
    output = findings[0].output or "the result"
    source = f": {poisoned[0]}" if len(poisoned) == 1 and poisoned[0] != output else ""
    message = f"{output}: depends on uninitialised memory, which is read before it is written{source}"
    details = (f"these start uninitialised: {', '.join(poisoned)}",) if len(poisoned) > 1 else ()
    hint = Advice("initialise-sum")
    return _led_by(Finding(Kind.UNINITIALISED, message, findings[0].output, details=details, hints=(hint,)), findings)


def dead_slots(subject: Subject, run: Run, findings: list[Finding]) -> list[Finding] | None:
    suspects = [name for name, tensor in run.tensors.items() if tensor.dead is not None]
    read = [name for name in suspects if _differs(subject, run, _filled(run, revived=frozenset({name})))]
    first, *rest = findings
    if not read or first.output in read:
        return None
    message = f"{first.message}; it depends on dead slots of {' and '.join(read)}"
    hint = Advice("mask-the-load", "zero times NaN is NaN: mask the load, so that what lies there enters no sum")
    return [replace(first, message=message, hints=(hint,)), *rest]


def stray_read(subject: Subject, run: Run, findings: list[Finding]) -> list[Finding] | None:
    has_seen_every_address = subject.runs_on.mode is not Mode.GPU and subject.makes("bounds")
    if has_seen_every_address:
        return None
    among_zeros = _rerun(subject, _filled(run, guards=Fill.ZERO))
    if not _outputs_differ(run, among_zeros):
        return None
    # Each suspect alone keeps its guard zones: the NaN around one tensor would hide what is read around another.
    tensors = frozenset(run.guarded)
    suspects = list(run.guarded)[:MOST_SUSPECTS]
    read = [name for name in suspects if _differs(subject, among_zeros, _filled(run, zero_around=tensors - {name}))]
    message = (
        f"{' and '.join(read) or 'a tensor'}: is read out of bounds; "
        f"{findings[0].output or 'the result'} changes with what lies around its elements"
    )
    hints = (Advice("check-strides", "check the mask and the strides of each load"), Advice("use-interpreter"))
    return _led_by(Finding(Kind.STRAY_READ, message, read[0] if read else None, hints=hints), findings)


def kept_state(subject: Subject, run: Run, findings: list[Finding]) -> list[Finding] | None:
    """The first run passed, and the causes above show that the fills are not what made the difference."""
    if run.change.filling == Filling():
        return None
    return _with_hint(findings, Advice("kept-state"))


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


def _with_hint(findings: list[Finding], hint: Advice) -> list[Finding]:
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
    return _outputs_differ(run, _rerun(subject, change))


def _outputs_differ(run: Run, other: Run) -> bool:
    """By more than rounding, which the order of atomics alone can change."""
    if other.error:
        return False
    for path in run.produced.keys() & other.produced.keys() - other.change.filling.revived:
        mine, theirs = run.produced[path], other.produced[path]
        if path in run.poisoned and mine.shape == theirs.shape:  # its author has waived these elements
            mine, theirs = (bits_of(each)[~run.poisoned[path]].view(each.dtype) for each in (mine, theirs))
        if differ(run, path, mine, theirs):
            return True
    return False
