"""The code under test raised what the subject expects."""

from collections.abc import Iterator
from dataclasses import replace

from specrun.compare.raises import check_raises, headline
from specrun.engine.check import Note
from specrun.engine.exceptions import DEVICE_ASSERTION, exception_finding
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.notes import Advice
from specrun.model.outcome import Kind
from specrun.model.signals import DeviceFault
from specrun.util.tracebacks import chain

# They wrap a kernel's own error in one of theirs, which no author can help.
_WRAPPING_LIBRARIES = ("triton", "torch", "jax", "jaxlib", "jax_triton", "tilelang", "tvm", "tvm_ffi", "specrun")


def check(subject: Subject, run: Run) -> Iterator[Note]:
    rule, error, printed = subject.raises, run.error, ""
    if rule is None:
        return
    if isinstance(error, DeviceFault):
        error, printed = error.__cause__, "\n".join(DEVICE_ASSERTION.findall(run.printed.stderr))
    causes = subject.backend.causes(error) if error else []
    finding = check_raises(rule, causes, printed)
    if error is None:
        yield from [finding] if finding else []
    elif finding:
        raised = exception_finding(subject, error)
        yield replace(finding, details=raised.details, at=raised.at or finding.at)
    elif check_raises(rule, causes[: _length_of_stated_chain(error)], printed):
        is_wrapped = type(error).__module__.partition(".")[0] in _WRAPPING_LIBRARIES
        if not is_wrapped and not subject.backend.is_compile_error(error):
            raised = exception_finding(subject, error)
            message = f"the expected exception was caught, and a caller gets {headline(causes[:1])}"
            hints = (Advice("chain-exception", "let it through, or name it as the cause with `raise ... from`"),)
            yield replace(raised, kind=Kind.RAISES, message=message, hints=hints, code="exception-swallowed")


def _length_of_stated_chain(error: BaseException) -> int:
    """`raise ... from` names its cause on purpose. An exception that merely was being handled is swallowed."""
    errors = chain(error)
    return next((depth for depth, each in enumerate(errors, 1) if each.__cause__ is None), len(errors))
