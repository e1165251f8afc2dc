"""Loads a subject, hands it to one way of judging, and lets nothing escape but an outcome."""

import gc
import time
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, TypeVar

import torch

from specrun.backends.protocol import Backend
from specrun.backends.registry import backend_named
from specrun.conditions.rules import waivers
from specrun.engine import exceptions
from specrun.model.case import Case
from specrun.model.change import Labels
from specrun.model.location import Location
from specrun.model.notes import Advice
from specrun.model.outcome import CaughtWarning, Finding, Kind, Outcome, Verdict
from specrun.model.signals import Caught, DeviceFault, LostHook, OutOfTime, SpecError, Unsupported
from specrun.model.target import Mode
from specrun.subjects.context import Context
from specrun.subjects.device import device_fault, seed_torch
from specrun.subjects.executor.subject import MUCH_MEMORY, ExecutedSubject
from specrun.subjects.isolation import settings_kept
from specrun.util.diagnostics import FAILED_PASS, crash_remark
from specrun.util.tracebacks import Locate

MOST_KEPT = 2**30  # bytes that torch has freed, and not given back to the GPU
_refusals = 0  # of memory by the GPU, up to this process's last case
S = TypeVar("S", bound=ExecutedSubject)
Stats = dict[str, Any]  # torch's, of the GPU's memory


def outcome_of(
    case: Case,
    context: Context,
    loaded: Callable[[Backend], AbstractContextManager[S]],
    judge: Callable[[S], Outcome],
    locate: Locate = Location,
    backend: Backend | None = None,
) -> Outcome:
    """`backend` stands in for the one that the case names."""
    started, subject = time.perf_counter(), None
    with warnings.catch_warnings(record=True) as caught, settings_kept():
        warnings.simplefilter("always")
        try:
            backend = backend or backend_named(case.backend)
            backend.before_case(case, context.runs_on)
            seed_torch(case.seed_under(context.settings.seed), context)
            with loaded(backend) as subject:
                outcome = judge(subject)
        except (KeyboardInterrupt, LostHook):
            raise
        except BaseException as error:
            outcome = _cut_short(error, case, context, subject)
    stats = torch.cuda.memory_stats_as_nested_dict() if context.runs_on.mode is Mode.GPU else {}
    if context.runs_on.mode is Mode.GPU and not outcome.spoils_process:
        outcome = _after_gpu_work(outcome, context, subject, stats)
    runs = subject.launches if subject else []
    workload, took_much = subject.workload if subject else None, _holds_much_memory(subject)
    del subject  # or its memory could not be given back
    if not outcome.spoils_process and (outcome.was_short_of_memory or took_much):
        _give_memory_back(context)
    elif not outcome.spoils_process and _keeps_much_memory(stats):
        torch.cuda.empty_cache()
    printed = context.capture.since()
    context.capture.forget_since()
    findings = (_with_failed_pass(finding, printed.stderr) for finding in outcome.findings)
    return replace(
        outcome,
        findings=tuple(_under_config(finding, case.configs) for finding in findings),
        waived=tuple(waivers(case, context.target, context.settings.level).items()),
        target=context.target,
        generated_file=next((run.generated_file for run in runs if run.pins == runs[-1].pins), None),
        stdout=printed.stdout,
        stderr=printed.stderr,
        warnings=tuple(dict.fromkeys(_portable(each, locate) for each in caught)),
        workload=workload,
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


def _cut_short(error: BaseException, case: Case, context: Context, subject: ExecutedSubject | None) -> Outcome:
    context.keep_error(error)
    out_of_memory = exceptions.is_out_of_memory(error)
    if isinstance(error, Unsupported) or type(error).__name__ == "Skipped":  # as from pytest.importorskip
        return Outcome(Verdict.SKIPPED, reason=str(error), out_of_memory=out_of_memory)
    if isinstance(error, DeviceFault):
        return _crashed(error, context, subject)
    if isinstance(error, OutOfTime):
        hints = (Advice("raise-timeout", "if it is merely slow, give it a larger timeout"),)
        finding = Finding(Kind.DEADLINE, f"timed out after {case.timeout:g} s", hints=hints)
        # A kernel that is still running keeps the GPU, and waiting for it might never end.
        is_busy = context.runs_on.mode is Mode.GPU and not torch.cuda.current_stream().query()
        return Outcome(Verdict.TIMEOUT, (finding,), spoils_process=is_busy)
    if isinstance(error, Caught):
        return Outcome(Verdict.FAILED, (error.finding,))
    if isinstance(error, SpecError):
        return Outcome(Verdict.ERROR, (error.finding,), out_of_memory=out_of_memory)
    if exceptions.lacks_memory(error):
        finding = Finding(Kind.SPEC, f"memory ran out outside the code under test: {error!s:.300}", at=case.at)
        return Outcome(Verdict.ERROR, (finding,), out_of_memory=out_of_memory)
    finding = exceptions.own_failure("the case could not be judged", error, case.at)
    return Outcome(Verdict.ERROR, (finding,), out_of_memory=out_of_memory)


def _after_gpu_work(outcome: Outcome, context: Context, subject: ExecutedSubject | None, stats: Stats) -> Outcome:
    """A setup or a reference can spoil the device too, and the next case must not be blamed."""
    if fault := device_fault():
        if outcome.verdict is Verdict.ERROR:
            return replace(outcome, spoils_process=True)
        return _crashed(fault, context, subject)
    global _refusals
    before, _refusals = _refusals, stats.get("num_ooms", 0)
    return replace(outcome, met_a_shortage=True) if _refusals > before else outcome


def _keeps_much_memory(stats: Stats) -> bool:
    """A reference may need far more than its tensors, as attention does, and torch keeps that for the next."""
    if not stats:
        return False
    reserved, allocated = (stats[kind]["all"]["current"] for kind in ("reserved_bytes", "allocated_bytes"))
    return bool(reserved - allocated > MOST_KEPT)


def _holds_much_memory(subject: ExecutedSubject | None) -> bool:
    tensors = subject.tensors.values() if subject else ()
    return sum(each.geometry.span * each.dtype.itemsize for each in tensors) > MUCH_MEMORY


def _give_memory_back(context: Context) -> None:
    """For the next case, and for the other processes on the GPU."""
    gc.collect()
    if context.runs_on.mode is Mode.GPU:
        torch.cuda.empty_cache()


def _crashed(fault: DeviceFault, context: Context, subject: ExecutedSubject | None) -> Outcome:
    finding = exceptions.fault_finding(subject.tensors if subject else {}, fault, context.capture.since().stderr)
    return Outcome(Verdict.CRASHED, (finding,), spoils_process=True)


def _portable(warning: warnings.WarningMessage, locate: Locate) -> CaughtWarning:
    classes = tuple(f"{each.__module__}:{each.__qualname__}" for each in warning.category.__mro__)
    at = locate(warning.filename, warning.lineno)
    return CaughtWarning(classes, str(warning.message), at.file, at.line)


def _under_config(finding: Finding, configs: Labels) -> Finding:
    """So that whoever replays the finding's run knows of the config, though the checks did not."""
    if not configs or finding.change is None or finding.change.configs:
        return finding
    return replace(finding, change=replace(finding.change, configs=configs))
