"""What an exception from the code under test means for a case."""

import re
import traceback
from collections.abc import Mapping
from dataclasses import replace

import torch

from specrun.compare.raises import headline
from specrun.engine.check import judge
from specrun.engine.refusals import is_from_an_operation, is_refusal
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.location import Location
from specrun.model.notes import COMPILE, RUN, Advice, waiver
from specrun.model.outcome import OWN_FAILURE, Finding, Kind, Outcome, Verdict
from specrun.model.signals import Caught, DeviceFault, OwnFailure, Unsupported
from specrun.tensors.operand import Operand
from specrun.util.tracebacks import chain, frame_lines, message_lines, users_frames
from specrun.util.wording import shorten

DEVICE_ASSERTION = re.compile(r"Assertion `(.*)` failed")
# Where the driver or a library, and not torch's allocator, is refused memory.
_NO_MEMORY = re.compile(r"(CUDA error|HIP error|\[CUDA\]): out of memory|_STATUS_ALLOC_FAILED")


def unexpected(subject: Subject, run: Run) -> Outcome:
    error = run.error
    assert error
    if isinstance(error, Unsupported):
        return Outcome(Verdict.SKIPPED, reason=str(error), out_of_memory=is_out_of_memory(error))
    if isinstance(error, DeviceFault):
        finding = fault_finding(run.tensors, error, run.printed.stderr)
        outcome = Outcome(Verdict.CRASHED, spoils_process=True)
    else:
        finding = error.finding if isinstance(error, Caught) else exception_finding(subject, error)
        reason = subject.backend.emulation_limit(error) or ""
        outcome = Outcome(Verdict.FAILED, reason=reason, out_of_memory=is_out_of_memory(error))
    change = replace(run.change, configs=(run.launches.active_config,)) if run.launches.active_config else run.change
    return with_remark(replace(outcome, findings=(replace(finding, change=change),)))


def expected(subject: Subject, run: Run) -> Outcome:
    """For a subject that should raise, whether or not it did."""
    error = run.error
    assert subject.raises
    if met_a_limit(subject, run):
        return unexpected(subject, run)
    if isinstance(error, Caught):
        if subject.raises.may_need_a_device:
            return Outcome(Verdict.SKIPPED, reason=f"only a GPU raises the expected fault ({error})")
        return unexpected(subject, run)
    outcome = judge(subject, run).outcome()
    if not isinstance(error, DeviceFault):
        return outcome
    is_another_fault = any(finding.kind is Kind.RAISES for finding in outcome.findings)
    return replace(outcome, verdict=Verdict.CRASHED if is_another_fault else outcome.verdict, spoils_process=True)


def met_a_limit(subject: Subject, run: Run) -> bool:
    """Whether the run ended on something that the target cannot do, and so says nothing of the kernel."""
    error = run.error
    return isinstance(error, Unsupported) or bool(error and subject.backend.emulation_limit(error))


def with_remark(outcome: Outcome) -> Outcome:
    """The first line of a failure says which run it came from."""
    first, *rest = outcome.findings
    remark = first.change.remark if first.change else ""
    return replace(outcome, findings=(replace(first, message=first.message + remark), *rest))


def fault_finding(tensors: Mapping[str, Operand], fault: DeviceFault, stderr: str) -> Finding:
    if assertion := DEVICE_ASSERTION.search(stderr):
        return Finding(Kind.FAULT, f"device fault: device-side assert triggered: {assertion[1]}", is_refusal=True)
    far = [name for name, each in tensors.items() if each.geometry.far_pitch]
    cause = f"; {far[0]} has the layout far, so most likely an offset overflowed int32" if far else ""
    hints = (Advice("use-interpreter"),)
    return Finding(Kind.FAULT, f"device fault: {fault}{cause}", hints=hints)


def too_large(check: str, shortage: str) -> Outcome:
    """For a subject that a check could not judge in full, as it was refused memory. A pass would hide that."""
    what = "to be checked" if check == RUN else f"for the check {check}"
    hints = (Advice("check-smaller", "check it at a smaller size"), *([] if check == RUN else [waiver(check)]))
    details = (shorten(shortage, 200),)
    finding = Finding(Kind.SPEC, f"it is too large {what}: memory ran out", details=details, hints=hints)
    return Outcome(Verdict.ERROR, (replace(finding, check=check, code="too-large"),), out_of_memory=True)


def lacks_memory(error: BaseException) -> bool:
    """The GPU's or the host's."""
    on_the_host = (isinstance(each, MemoryError) or "can't allocate memory" in str(each) for each in chain(error))
    return is_out_of_memory(error) or any(on_the_host)


def is_out_of_memory(error: BaseException) -> bool:
    return any(isinstance(each, torch.OutOfMemoryError) or _NO_MEMORY.search(str(each)) for each in chain(error))


def exception_finding(subject: Subject, error: BaseException) -> Finding:
    frames, in_kernel = users_frames(error, subject.locate), subject.backend.where(error)
    at = frames[-1][0] if frames else None
    if in_kernel:
        at = subject.locate(*in_kernel)
    causes = subject.backend.causes(error)
    message = headline(causes)
    details, check = (
        (*frame_lines(frames), *message_lines(error)),
        COMPILE if subject.backend.is_compile_error(error) else RUN,
    )
    finding = Finding(Kind.EXCEPTION, message, at=at, details=details, check=check, code=causes[0].type.__name__)
    finding = replace(finding, is_refusal=is_refusal(error), is_from_an_operation=is_from_an_operation(error))
    if "not resizable" in message:
        return replace(finding, hints=(Advice("allow-resizing"),))
    return finding


def own_failure(what: str, error: BaseException, at: Location | None) -> Finding:
    """For an exception that specrun did not expect of itself."""
    lines = "".join(traceback.format_exception(error)).splitlines()
    cause = error.__cause__ if isinstance(error, OwnFailure) else error
    return Finding(Kind.SPEC, f"{what}: {cause!r:.300}", at=at, details=tuple(lines), code=OWN_FAILURE)
