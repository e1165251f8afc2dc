"""Runs one probe and judges it."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace

import torch

from specrun.checks import logic
from specrun.checks.probes import advice, safety
from specrun.checks.probes.hidden import Hidden, hidden_errors, without_rounding
from specrun.checks.probes.scaling import scaled_to_fit
from specrun.compare.errors import is_well_within
from specrun.compare.values import Known, compare
from specrun.engine import exceptions, outputs
from specrun.engine.check import Decided, Note, RefusedOnTheDevice, checks_for, notes_of
from specrun.engine.counted import counted, defined
from specrun.engine.granted import formats_in, granted_format, nearest, tie_in
from specrun.engine.reference import Pair
from specrun.engine.refusals import is_refusal
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.engine.verdict import confirm_poison
from specrun.model.change import Change, Probe, Widening
from specrun.model.checks import Stage
from specrun.model.notes import NotChecked
from specrun.model.outcome import Finding
from specrun.model.signals import Caught, DeviceFault, SpecError, Unsupported
from specrun.tensors.convert import bits_of, rounded

# The others, such as `assert`, were written for the author's own inputs.
_HOLD_FOR_ANY_INPUT = ("bounds", "inputs")
_NOTHING_COUNTS = "the reference is not finite, not continuous or not exact enough for these inputs"
Masks = dict[str, torch.Tensor]


def open_floats(subject: Subject) -> list[str]:
    """The float inputs whose values are left to the probes."""
    return [name for name in subject.freedom.values if subject.tensors[name].dtype.is_floating_point]


def trials(subject: Subject, first: Run, check: str, probes: Iterable[Probe]) -> Iterator[Note]:
    """Up to the first that fails."""
    is_judged = subject.has_reference and subject.makes("values")
    for probe in probes:
        if not is_judged:
            yield NotChecked("no-reference", "probes: no reference says what is right for other inputs")
            if not probe.second_call:  # which must at least raise nothing
                return
        try:
            # The author did not ask for these inputs, so what their code warns of is not theirs to see.
            with warnings.catch_warnings(action="ignore"):
                findings = _tried(subject, first, check, probe, is_judged=is_judged)
        except Unsupported as why:
            yield NotChecked(why.code, f"{check}: {why}")
        except SpecError:
            yield NotChecked(
                "reference-fails", f"{check}: the reference, or what makes the inputs, fails on these values"
            )
        else:
            if findings:
                yield from findings
                return
        subject.forget_probe()


def _tried(subject: Subject, first: Run, check: str, probe: Probe, *, is_judged: bool) -> list[Finding]:
    run = attempt(subject, first, probe)
    if not is_judged:
        return []
    findings = _findings(subject, run)
    if not findings and (smaller := scaled_to_fit(subject, first, run)):
        del run  # its tensors may be large
        probe = smaller
        run = attempt(subject, first, probe)
        findings = _findings(subject, run)
    if findings is None:
        raise Unsupported(_NOTHING_COUNTS, "nothing-counts")
    if findings:
        if _is_the_precision_of_a_dot(subject, first, run, findings):
            return []
        return list(advice.advised(check, run, findings))
    hidden = hidden_errors(subject, first, run)
    del run
    return _confirmed(subject, first, check, probe, hidden) if hidden else []


def _confirmed(subject: Subject, first: Run, check: str, probe: Probe, hidden: list[Hidden]) -> list[Finding]:
    """Those of the hidden errors that stay in a run without rounding, and fail there."""
    wide = attempt(subject, first, without_rounding(subject, first, probe, hidden))
    staying = {each.path for each in hidden if each.stays_in(subject, wide)}
    if not staying:
        return []
    findings = [each for each in _findings(subject, wide) or () if each.output in staying]
    return list(advice.advised(check, wide, findings)) if findings else []


def attempt(subject: Subject, first: Run, probe: Probe) -> Run:
    """A run that raised nothing. Raises `Unsupported` if there can be none, and `Decided` if that is a failure."""
    if not subject.has_time_for_a_run():
        raise Unsupported("too little of its timeout is left", "no-time")
    # One config is enough: tuning anew would launch them all, several times.
    change = Change(configs=tuple(first.launches.configs[:1]), probe=probe)
    if probe.widening:
        logic.require_wider_kernels(subject, first, probe.widening)
    if probe.values:
        safety.require_safe(subject, first, change)
    run = subject.run(change)
    if run.error is None:
        return run
    if isinstance(run.error, Unsupported):
        raise run.error
    if isinstance(run.error, DeviceFault) and exceptions.DEVICE_ASSERTION.search(run.printed.stderr):
        raise RefusedOnTheDevice
    if exceptions.met_a_limit(subject, run):
        raise Unsupported("the interpreter cannot run it", "interpreter-limit")
    if not isinstance(run.error, Caught | DeviceFault):
        _require_a_valid_input(subject, first, run)
    outcome = exceptions.unexpected(subject, run)
    raise Decided(replace(outcome, findings=tuple(advice.advised(None, run, list(outcome.findings)))))


def _require_a_valid_input(subject: Subject, first: Run, run: Run) -> None:
    """For a run that raised. That is a failure, unless the input was refused on purpose or has no right answer."""
    error, probe = run.error, run.change.probe
    assert error
    assert probe
    if exceptions.lacks_memory(error):
        raise Unsupported("memory is short", "no-memory")
    # A second call has values like the first's, which leave nothing to refuse. Only where they are shuffled from
    # given ones may they break a rule, such as being sorted. Then the call before it, on the given ones, decides.
    may_refuse = not probe.second_call or (subject.shuffles_values and run.earlier is not None)
    if probe.widening or (may_refuse and is_refusal(error)):
        raise Unsupported(f"the input was refused with {type(error).__name__}", "input-refused")
    if subject.has_reference and (probe.values or (probe.second_call and run.earlier)):
        foreseen = subject.foresee(run.change, first)
        if not any(mask.any() for mask in defined(subject, foreseen).values()):
            raise Unsupported(_NOTHING_COUNTS, "nothing-counts")


def _is_the_precision_of_a_dot(subject: Subject, first: Run, run: Run, findings: list[Finding]) -> bool:
    """A kernel may ask for coarse dots, and hard inputs may make much of their errors.

    A run in float32 shows that. But it also cures an overflow, and the other faults of 16 bits that probes look for. So
    in a 16-bit case it answers only for finite gradients, as of an attention whose backward pass reuses its output.
    """
    probe, roundings = run.change.probe, run.launches.roundings
    assert probe
    if not probe.values or not roundings.dots or roundings.totals:
        return False
    wrong = [finding.output or "" for finding in findings]
    is_in_float32 = formats_in(run) == {"float32"} and roundings.dots <= {"tf32", "bfloat16"}
    if not is_in_float32 and not all(
        outputs.is_gradient(path, run.tensors) and run.produced[path].double().isfinite().all() for path in wrong
    ):
        return False
    try:
        return _findings(subject, attempt(subject, first, replace(probe, widening=Widening(32)))) == []
    except Unsupported:
        return False


def _findings(subject: Subject, run: Run) -> list[Finding] | None:
    """None if no element counts."""
    checks = [each for each in checks_for(subject, run, Stage.EVERY_RUN) if each.listed.name in _HOLD_FOR_ANY_INPUT]
    if harm := [note for each in checks for note in notes_of(each, subject, run) if isinstance(note, Finding)]:
        return harm
    if not subject.makes("unwritten"):
        confirm_poison(subject, run)
    # Finding the elements that count takes many evaluations of the reference, and matters only after a mismatch.
    for masks_of in (defined, counted):
        masks = masks_of(subject, run)
        if not any(mask.any() for mask in masks.values()):
            return None
        findings = list(mismatches(subject, run, masks))
        if not findings:
            return []
    if run.change.widening and (run.launches.roundings.any or run.launches.roundings.on_bits):
        raise Unsupported("in float32 the kernel still rounds to fewer bits", "still-rounds")
    return findings


def mismatches(subject: Subject, run: Run, masks: Masks) -> Iterator[Finding]:
    reference = subject.reference(run)
    for path, pair in reference.comparable(run).items():
        mask = masks[path]
        if path in run.poisoned and not subject.makes("unwritten"):
            mask = mask & ~run.poisoned[path]
        tolerance, known = subject.tolerance(path, run), Known(may_truncate=True, may_accept_zeros=True)
        if is_well_within(pair.got, pair.want, tolerance, mask):
            continue
        if not pair.got.is_floating_point() and compare(path, *_where_counted(pair, mask), tolerance, known).finding:
            tie = tie_in(granted_format(run, pair.got.dtype, logic_is_right=True), tolerance)
            pair = nearest(pair, (each.get(path) for each in reference.at_ties(tie, halves=True)))
        comparison = compare(path, *_where_counted(pair, mask), tolerance, known)
        if comparison.finding:
            yield comparison.finding


def _where_counted(pair: Pair, mask: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Both hold zeros elsewhere."""
    want = pair.want.to(pair.got.device).expand(pair.got.shape)
    if pair.got.is_floating_point() and not want.is_complex():
        want = rounded(want, pair.got.dtype)
    return _masked(pair.got, mask), _masked(want, mask)


def _masked(tensor: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    if tensor.is_complex():
        return tensor.masked_fill(~mask, 0)
    return bits_of(tensor).masked_fill(~mask, 0).view(tensor.dtype)
