"""No launch raises an exception that the call swallows, with no other kernel taking its work over.

It needs no results, so it holds on a compile-only target and behind the interpreter too.
"""

from collections.abc import Iterator
from dataclasses import replace

from specrun.backends.launched import FailedLaunch
from specrun.engine.check import Decided, Note
from specrun.engine.exceptions import exception_finding
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.notes import waiver
from specrun.model.outcome import Kind, Outcome, Verdict
from specrun.tensors import nested


def check(subject: Subject, run: Run) -> Iterator[Note]:
    for failed in run.failed_launches:
        if not _is_of_the_cases_work(failed, run):
            continue
        raised = exception_finding(subject, failed.error)
        message = f"the launch of {failed.kernel} raises an exception, which is caught, and torch steps in: "
        finding = replace(raised, kind=Kind.BYPASS, message=message + raised.message, check=None, code="fallback")
        # If it is the interpreter's own exception and the kernel compiles, the case is skipped.
        reason = subject.backend.emulation_limit(failed.error) or ""
        raise Decided(Outcome(Verdict.FAILED, (replace(finding, hints=(waiver("bypass"),)),), reason=reason))
    return iter(())


def _is_of_the_cases_work(failed: FailedLaunch, run: Run) -> bool:
    """As against a launch on dummy tensors, by which a library learns whether this Triton has some feature."""
    sizes = {tensor.geometry.count for tensor in run.tensors.values()}
    sizes |= {tensor.numel() for tensor in nested.tensors_in((run.result, run.args))}
    return any(size in sizes for size in failed.sizes if size > 1 or max(sizes, default=0) == 1)
