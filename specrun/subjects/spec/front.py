"""The way in for a child: loads a case, hands it to one way of judging, and lets nothing escape but an outcome."""

import gc
import time
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

import torch

from specrun.backends.doubts import beyond_doubt
from specrun.backends.protocol import Backend, Depth
from specrun.backends.registry import backend_named
from specrun.checks.explain import explain
from specrun.conditions.rules import needing_a_binary, unconfirmed, waivers
from specrun.engine import compiled, exceptions
from specrun.engine.verdict import verdict
from specrun.model.case import Case
from specrun.model.change import Change
from specrun.model.outcome import CaughtWarning, Finding, Kind, Outcome, Verdict
from specrun.model.signals import DeviceFault, SpecError, Unsupported
from specrun.model.target import Mode
from specrun.subjects.context import Context
from specrun.subjects.device import device_fault, seed_torch
from specrun.subjects.isolation import settings_kept
from specrun.subjects.spec.module import CaseModule
from specrun.subjects.spec.observed import ObservedSubject, under_config
from specrun.subjects.spec.subject import SpecSubject
from specrun.util.diagnostics import FAILED_PASS, crash_remark

MUCH_MEMORY = 2**24  # bytes
S = TypeVar("S", bound=ObservedSubject)


def run_case(case: Case, context: Context) -> Outcome:
    if context.runs_on.mode is Mode.COMPILE:
        return _outcome(case, context, Depth.COMPILE, compiled.compile_only)
    return beyond_doubt(lambda: judge_case(case, context, lambda subject: verdict(subject, explain)))


def judge_case(case: Case, context: Context, judge: Callable[[SpecSubject], Outcome]) -> Outcome:
    """For tools that run a case's kernels, and judge them in a way of their own."""
    return _outcome(case, context, Depth.RUN, judge)


def confirm_case(case: Case, context: Context, interpreted: Outcome | None) -> Outcome:
    """Lets the compiler judge a case of a run in the interpreter."""
    depth = Depth.COMPILE if needing_a_binary(case, context.target) else Depth.TYPE_CHECK
    confirmed = _outcome(case, context, depth, lambda subject: compiled.confirm(subject, case, interpreted))
    if interpreted is None:
        return confirmed
    if confirmed.verdict is Verdict.ERROR:  # the spec's Python worked in the interpreter, so this is no verdict on it
        confirmed = replace(unconfirmed(interpreted, case, confirmed.findings[0].message), seconds=confirmed.seconds)
    if confirmed.verdict is Verdict.SKIPPED and _is_proven_wrong(interpreted):
        confirmed = replace(interpreted, seconds=confirmed.seconds)
    seconds = interpreted.seconds + confirmed.seconds
    said = {name: getattr(interpreted, name) for name in ("stdout", "stderr", "warnings", "launches", "workload")}
    return replace(confirmed, seconds=seconds, **said)


def _is_proven_wrong(interpreted: Outcome) -> bool:
    """Not by a limit of the interpreter, nor for want of an exception that only a GPU raises."""
    kinds = {finding.kind for finding in interpreted.findings}
    return interpreted.verdict is Verdict.FAILED and not interpreted.reason and Kind.RAISES not in kinds


def compile_case_ahead(case: Case, context: Context) -> Outcome:
    def compile_only(subject: SpecSubject) -> Outcome:
        subject.run(Change())
        return Outcome(Verdict.COMPILED)

    with suppress(Exception, Unsupported):  # a backend that cannot be loaded is for the run itself to report
        if not backend_named(case.backend).compiles_ahead:
            return Outcome(Verdict.COMPILED)
    return _outcome(case, context, Depth.COMPILE_AHEAD, compile_only)


def _outcome(case: Case, context: Context, depth: Depth, judge: Callable[[SpecSubject], Outcome]) -> Outcome:
    if case.level:
        context = replace(context, settings=replace(context.settings, level=case.level))
    module = CaseModule(case, context)
    return outcome_of(module, context, lambda backend: ObservedSubject(case, context, module, backend, depth), judge)


def outcome_of(
    module: CaseModule,
    context: Context,
    make_subject: Callable[[Backend], S],
    judge: Callable[[S], Outcome],
    backend: Backend | None = None,
) -> Outcome:
    """`backend` stands in for the one that the module's case names."""
    started, case, subject = time.perf_counter(), module.case, None
    with warnings.catch_warnings(record=True) as caught, settings_kept():
        warnings.simplefilter("always")
        try:
            backend = backend or backend_named(case.backend)
            backend.before_case(case, context.runs_on)
            seed_torch(case.seed_under(context.settings.seed), context)
            with module.loaded(context, backend):
                subject = make_subject(backend)
                outcome = judge(subject)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            outcome = _cut_short(error, case, context, subject)
    if context.runs_on.mode is Mode.GPU and not outcome.spoils_process:
        outcome = _after_gpu_work(outcome, context, subject)
    runs = subject.launches if subject else []
    if (_holds_much_memory(subject) or outcome.out_of_memory) and not outcome.spoils_process:
        _give_memory_back(context)
    printed = context.capture.since()
    context.capture.forget_since()
    findings = (_with_failed_pass(finding, printed.stderr) for finding in outcome.findings)
    return replace(
        outcome,
        findings=tuple(under_config(finding, case.config) for finding in findings),
        waived=tuple(waivers(case, context.target, context.settings.level).items()),
        target=context.target,
        kernel_file=module.file if case.sources else None,
        generated_file=next((run.generated_file for run in runs if run.pinned == runs[-1].pinned), None),
        stdout=printed.stdout,
        stderr=printed.stderr,
        warnings=tuple(dict.fromkeys(_portable(each, module) for each in caught)),
        workload=subject.workload if subject else None,
        binaries=tuple(dict.fromkeys(runs[0].binaries)) if runs else (),
        launches=runs[0].count if runs else 0,
        cache_hits=sum(run.cache_hits for run in runs),
        cache_misses=sum(run.cache_misses for run in runs),
        compile_seconds=sum(run.compile_seconds for run in runs),
        seconds=time.perf_counter() - started,
    )


def _with_failed_pass(finding: Finding, stderr: str) -> Finding:
    if FAILED_PASS not in finding.message:
        return finding
    return replace(finding, message=finding.message.replace(FAILED_PASS, FAILED_PASS + crash_remark(stderr)))


def _cut_short(error: BaseException, case: Case, context: Context, subject: SpecSubject | None) -> Outcome:
    context.keep_error(error)
    out_of_memory = exceptions.is_out_of_memory(error)
    if isinstance(error, Unsupported) or type(error).__name__ == "Skipped":  # as from pytest.importorskip
        return Outcome(Verdict.SKIPPED, reason=str(error), out_of_memory=out_of_memory)
    if isinstance(error, DeviceFault):
        return _crashed(error, context, subject)
    if isinstance(error, SpecError):
        return Outcome(Verdict.ERROR, (error.finding,), out_of_memory=out_of_memory)
    if out_of_memory or isinstance(error, MemoryError) or "can't allocate memory" in str(error):
        finding = Finding(Kind.SPEC, f"memory ran out outside the code under test: {error!s:.300}", at=case.at)
        return Outcome(Verdict.ERROR, (finding,), out_of_memory=out_of_memory)
    lines = "".join(traceback.format_exception(error)).splitlines()
    finding = Finding(Kind.SPEC, f"the case could not be judged: {error!r:.300}", at=case.at, details=tuple(lines))
    return Outcome(Verdict.ERROR, (finding,), out_of_memory=out_of_memory)


def _after_gpu_work(outcome: Outcome, context: Context, subject: SpecSubject | None) -> Outcome:
    """A setup or a reference can spoil the device too, and the next case must not be blamed."""
    if fault := device_fault():
        if outcome.verdict is Verdict.ERROR:
            return replace(outcome, spoils_process=True)
        return _crashed(fault, context, subject)
    return outcome


def _holds_much_memory(subject: SpecSubject | None) -> bool:
    tensors = subject.tensors.values() if subject else ()
    return sum(each.geometry.span * each.dtype.itemsize for each in tensors) > MUCH_MEMORY


def _give_memory_back(context: Context) -> None:
    """For the next case, and for the other processes on the GPU."""
    gc.collect()
    if context.runs_on.mode is Mode.GPU:
        torch.cuda.empty_cache()


def _crashed(fault: DeviceFault, context: Context, subject: SpecSubject | None) -> Outcome:
    finding = exceptions.fault_finding(subject.tensors if subject else {}, fault, context.capture.since().stderr)
    return Outcome(Verdict.CRASHED, (finding,), spoils_process=True)


def _portable(warning: warnings.WarningMessage, module: CaseModule) -> CaughtWarning:
    classes = tuple(f"{each.__module__}:{each.__qualname__}" for each in warning.category.__mro__)
    at = module.locate(warning.filename, warning.lineno)
    return CaughtWarning(classes, str(warning.message), at.file, at.line)
