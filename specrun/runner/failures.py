"""What an exception from the code under test means for a case."""

import re
from dataclasses import replace

import torch

from specrun.backends.protocol import chain
from specrun.checks.raises import check_raises, headline
from specrun.model.case import RaisesRule
from specrun.model.outcome import Finding, Kind, Outcome, Verdict
from specrun.model.signals import Caught, DeviceFault, Unsupported
from specrun.runner.experiment import Experiment
from specrun.runner.tracebacks import frame_lines, message_lines, users_frames
from specrun.runner.trial import Trial

_DEVICE_ASSERTION = re.compile(r"Assertion `(.*)` failed")


def unexpected(experiment: Experiment, trial: Trial) -> Outcome:
    error = trial.error
    assert error
    if isinstance(error, Unsupported):
        return Outcome(Verdict.SKIPPED, reason=str(error), out_of_memory=is_out_of_memory(error))
    if isinstance(error, DeviceFault):
        finding = fault_finding(experiment, error, trial.printed.stderr)
        return Outcome(Verdict.CRASHED, (under_config(finding, trial),), spoils_process=True)
    finding = error.finding if isinstance(error, Caught) else _exception_finding(experiment, error)
    reason = experiment.backend.emulation_limit(error) or ""
    return Outcome(Verdict.FAILED, (under_config(finding, trial),), reason, out_of_memory=is_out_of_memory(error))


def expected(experiment: Experiment, trial: Trial, rule: RaisesRule) -> Outcome:
    error = trial.error
    if isinstance(error, Unsupported) or (error and experiment.backend.emulation_limit(error)):
        return unexpected(experiment, trial)
    if isinstance(error, Caught):
        if rule.may_need_a_device:
            return Outcome(Verdict.SKIPPED, reason=f"only a GPU raises the expected fault ({error})")
        return unexpected(experiment, trial)
    faulted = isinstance(error, DeviceFault)
    error = error.__cause__ if isinstance(error, DeviceFault) else error
    causes = experiment.backend.causes(error) if error else []
    assertions = "\n".join(_DEVICE_ASSERTION.findall(trial.printed.stderr)) if faulted else ""
    finding = check_raises(rule, causes, assertions)
    if finding is None:
        return Outcome(Verdict.PASSED, spoils_process=faulted)
    if error:
        raised = _exception_finding(experiment, error)
        finding = replace(finding, details=raised.details, at=raised.at or finding.at)
    return Outcome(Verdict.CRASHED if faulted else Verdict.FAILED, (finding,), spoils_process=faulted)


def under_config(finding: Finding, trial: Trial) -> Finding:
    config = trial.launches.active_config or trial.variation.config
    return replace(finding, message=f"{finding.message}; under autotune {config}") if config else finding


def fault_finding(experiment: Experiment | None, fault: DeviceFault, stderr: str) -> Finding:
    if assertion := _DEVICE_ASSERTION.search(stderr):
        return Finding(Kind.FAULT, f"device fault: device-side assert triggered: {assertion[1]}")
    far = [name for name, each in experiment.tensors.items() if each.geometry.far_pitch] if experiment else []
    cause = f"; {far[0]} has the layout far, so most likely an offset overflowed int32" if far else ""
    hints = ("--spec-target interpreter gives the line and the address of a stray access",)
    return Finding(Kind.FAULT, f"device fault: {fault}{cause}", hints=hints)


def is_out_of_memory(error: BaseException) -> bool:
    return any(isinstance(each, torch.OutOfMemoryError) for each in chain(error))


def _exception_finding(experiment: Experiment, error: BaseException) -> Finding:
    locate = experiment.module.locate
    frames, in_kernel = users_frames(error, locate), experiment.backend.where(error)
    at = locate(*in_kernel) if in_kernel else frames[-1][0] if frames else None
    message = headline(experiment.backend.causes(error))
    hints = ("a call may resize what it allocates only with `guard_allocations: false`",) * ("not resizable" in message)
    return Finding(Kind.EXCEPTION, message, at=at, details=(*frame_lines(frames), *message_lines(error)), hints=hints)
