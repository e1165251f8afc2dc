"""What an exception from the code under test means for a case."""

import re
from dataclasses import replace

import torch

from specrun.backends.protocol import chain
from specrun.compare.raises import check_raises, headline
from specrun.engine.run import Run
from specrun.model.case import RaisesRule
from specrun.model.outcome import Finding, Kind, Outcome, Verdict
from specrun.model.signals import Caught, DeviceFault, Unsupported
from specrun.subjects.spec.subject import SpecSubject
from specrun.util.tracebacks import frame_lines, message_lines, users_frames

_DEVICE_ASSERTION = re.compile(r"Assertion `(.*)` failed")


def unexpected(subject: SpecSubject, run: Run) -> Outcome:
    error = run.error
    assert error
    if isinstance(error, Unsupported):
        return Outcome(Verdict.SKIPPED, reason=str(error), out_of_memory=is_out_of_memory(error))
    if isinstance(error, DeviceFault):
        finding = fault_finding(subject, error, run.printed.stderr)
        return Outcome(Verdict.CRASHED, (under_config(finding, run),), spoils_process=True)
    finding = error.finding if isinstance(error, Caught) else _exception_finding(subject, error)
    reason = subject.backend.emulation_limit(error) or ""
    return Outcome(Verdict.FAILED, (under_config(finding, run),), reason, out_of_memory=is_out_of_memory(error))


def expected(subject: SpecSubject, run: Run, rule: RaisesRule) -> Outcome:
    error = run.error
    if isinstance(error, Unsupported) or (error and subject.backend.emulation_limit(error)):
        return unexpected(subject, run)
    if isinstance(error, Caught):
        if rule.may_need_a_device:
            return Outcome(Verdict.SKIPPED, reason=f"only a GPU raises the expected fault ({error})")
        return unexpected(subject, run)
    faulted = isinstance(error, DeviceFault)
    error = error.__cause__ if isinstance(error, DeviceFault) else error
    causes = subject.backend.causes(error) if error else []
    assertions = "\n".join(_DEVICE_ASSERTION.findall(run.printed.stderr)) if faulted else ""
    finding = check_raises(rule, causes, assertions)
    if finding is None:
        return Outcome(Verdict.PASSED, spoils_process=faulted)
    if error:
        raised = _exception_finding(subject, error)
        finding = replace(finding, details=raised.details, at=raised.at or finding.at)
    return Outcome(Verdict.CRASHED if faulted else Verdict.FAILED, (finding,), spoils_process=faulted)


def under_config(finding: Finding, run: Run) -> Finding:
    config = run.launches.active_config or run.change.config
    return replace(finding, message=f"{finding.message}; under autotune {config}") if config else finding


def fault_finding(subject: SpecSubject | None, fault: DeviceFault, stderr: str) -> Finding:
    if assertion := _DEVICE_ASSERTION.search(stderr):
        return Finding(Kind.FAULT, f"device fault: device-side assert triggered: {assertion[1]}")
    far = [name for name, each in subject.tensors.items() if each.geometry.far_pitch] if subject else []
    cause = f"; {far[0]} has the layout far, so most likely an offset overflowed int32" if far else ""
    hints = ("--spec-target interpreter gives the line and the address of a stray access",)
    return Finding(Kind.FAULT, f"device fault: {fault}{cause}", hints=hints)


def is_out_of_memory(error: BaseException) -> bool:
    return any(isinstance(each, torch.OutOfMemoryError) for each in chain(error))


def _exception_finding(subject: SpecSubject, error: BaseException) -> Finding:
    locate = subject.module.locate
    frames, in_kernel = users_frames(error, locate), subject.backend.where(error)
    at = locate(*in_kernel) if in_kernel else frames[-1][0] if frames else None
    message = headline(subject.backend.causes(error))
    hints = ("a call may resize what it allocates only with `guard_allocations: false`",) * ("not resizable" in message)
    return Finding(Kind.EXCEPTION, message, at=at, details=(*frame_lines(frames), *message_lines(error)), hints=hints)
