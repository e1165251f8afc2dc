"""Runs one probe and judges it."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace

import torch

from specrun.backends.steering import sources_of
from specrun.checks.probes import advice, safety
from specrun.compare.values import compare
from specrun.engine import exceptions
from specrun.engine.check import Decided, NotChecked, Note, RefusedOnTheDevice, checks_for, notes_of
from specrun.engine.counted import counted, defined
from specrun.engine.reference import Pair
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.engine.verdict import confirm_poison
from specrun.model.change import Change, Probe
from specrun.model.checks import Level, Stage
from specrun.model.outcome import Finding
from specrun.model.signals import Caught, DeviceFault, SpecError, Unsupported
from specrun.model.target import Mode
from specrun.tensors.convert import bits_of, rounded

# The others, such as `assert`, were written for the author's own inputs.
_HOLD_FOR_ANY_INPUT = ("bounds", "inputs")
MOST_INTERPRETED = 2**19  # elements in all; each further run of so many takes the interpreter seconds
Masks = dict[str, torch.Tensor]


def open_floats(subject: Subject) -> list[str]:
    """The float inputs whose values are left to the probes."""
    return [name for name in subject.freedom.values if subject.tensors[name].dtype.is_floating_point]


def trials(subject: Subject, first: Run, check: str, probes: Iterable[Probe]) -> Iterator[Note]:
    """Up to the first that fails."""
    for probe in probes:
        if not subject.has_reference or not subject.makes("values"):
            yield NotChecked("probes: no reference says what is right for other inputs")
            return
        try:
            # The author did not ask for these inputs, so what their code warns of is not theirs to see.
            with warnings.catch_warnings(action="ignore"):
                run = attempt(subject, first, probe)
                findings = _findings(subject, run)
        except Unsupported as why:
            yield NotChecked(f"{check}: {why}")
        except SpecError:
            yield NotChecked(f"{check}: the spec's own Python fails on these inputs")
        else:
            if findings:
                yield from advice.advised(check, run, findings)
                return


def attempt(subject: Subject, first: Run, probe: Probe) -> Run:
    """A run that raised nothing. Raises `Unsupported` if there can be none, and `Decided` if that is a failure."""
    if not subject.has_time_for_a_run():
        raise Unsupported("too little of the case's `timeout` is left")
    is_large = sum(tensor.geometry.count for tensor in first.tensors.values()) > MOST_INTERPRETED
    if probe.values and is_large and subject.runs_on.mode is Mode.INTERPRETER and subject.level is Level.STANDARD:
        raise Unsupported("the interpreter probes a case this large only at the level thorough")
    # One config is enough: tuning anew would launch them all, several times.
    change = Change(config=next(iter(first.launches.configs), None), probe=probe)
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
        raise Unsupported("the interpreter cannot run it")
    if not isinstance(run.error, Caught | DeviceFault | ZeroDivisionError | OverflowError):
        raise Unsupported(f"the input was refused with {type(run.error).__name__}")
    outcome = exceptions.unexpected(subject, run)
    raise Decided(replace(outcome, findings=tuple(advice.advised(None, run, list(outcome.findings)))))


def _findings(subject: Subject, run: Run) -> list[Finding]:
    checks = [each for each in checks_for(subject, run, Stage.EVERY_RUN) if each.listed.name in _HOLD_FOR_ANY_INPUT]
    if harm := [note for each in checks for note in notes_of(each, subject, run) if isinstance(note, Finding)]:
        return harm
    if not subject.makes("unwritten"):
        confirm_poison(subject, run)
    # Finding the elements that count takes many evaluations of the reference, and matters only after a mismatch.
    for masks_of in (defined, counted):
        masks = masks_of(subject, run)
        if not any(mask.any() for mask in masks.values()):
            raise Unsupported("the reference is not finite, not continuous or not exact enough for these inputs")
        findings = list(_mismatches(subject, run, masks))
        if not findings:
            return []
    if run.change.probe and run.change.probe.twin and (excuse := _why_less_than_float32(subject, run, findings)):
        raise Unsupported(excuse)
    return findings


def _why_less_than_float32(subject: Subject, run: Run, findings: list[Finding]) -> str | None:
    """What makes a twin as rough as 16 bits, with no fault of the kernel's."""
    if run.launches.uses_tf32:
        return "in float32 its dot is TF32"
    sources = "".join(sources_of(kernel.function, set()) for kernel in run.kernels)
    dtypes = {str(dtype) for kernel in run.kernels for _, dtype in kernel.dtypes}
    if subject.names_16_bits or "float16" in f"{sources} {dtypes}":
        return "its code names a 16-bit dtype, which stays in float32; give the entry a float32 case"
    tolerances = [subject.tolerance(finding.output or "", run) for finding in findings]
    if all(tolerance.exact or tolerance.ulp is not None or tolerance.atol == 0 for tolerance in tolerances):
        return "its tolerance counts the digits of 16 bits"
    return None


def _mismatches(subject: Subject, run: Run, masks: Masks) -> Iterator[Finding]:
    reference = subject.reference(run)
    for path, pair in reference.comparable(run).items():
        mask = masks[path]
        if path in run.poisoned and not subject.makes("unwritten"):
            mask = mask & ~run.poisoned[path]
        got, want = _where_counted(pair, mask)
        comparison = compare(
            path,
            got,
            want,
            subject.tolerance(path, run),
            lambda path=path: reference.sensitivities.get(path),  # type: ignore[misc]
            may_truncate=True,
        )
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
