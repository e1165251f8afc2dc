"""What cuts a case short.

None is an `Exception`, so that no `except Exception` in Triton or in the code under test swallows or wraps one.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from specrun.model.location import Location
from specrun.model.notes import Advice
from specrun.model.outcome import Finding, Kind


class Signal(BaseException):
    pass


class Unsupported(Signal):
    """The target cannot judge this case; the text says why. The code names the reason in a line of `not checked`."""

    def __init__(self, reason: str, code: str = "unsupported") -> None:
        super().__init__(reason)
        self.code = code


class Caught(Signal):
    """A check failed in the middle of a launch."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding.message)
        self.finding = finding


class SpecError(Signal):
    """The spec's own Python is at fault, not the code under test."""

    def __init__(
        self,
        message: str,
        at: Location | None,
        details: tuple[str, ...] = (),
        hints: tuple[Advice, ...] = (),
        code: str = "",
    ) -> None:
        super().__init__(message)
        self.finding = Finding(Kind.SPEC, message, at=at, details=details, hints=hints, code=code)


class DeviceFault(Signal):
    """The GPU refuses all further work from this process."""


class EnoughLaunches(Signal):
    """A compile pass has seen every launch that the real run made."""


class OutOfTime(Signal):
    """The deadline of a check in the caller's own process has passed."""


class OwnFailure(Signal):
    """specrun's own checking raised the exception that is this one's cause. The code under test is not at fault."""


@contextmanager
def own_work() -> Iterator[None]:
    """Surrounds checking that is done in the middle of a launch, where an exception would pass for the kernel's."""
    try:
        yield
    except Exception as error:
        raise OwnFailure(f"{type(error).__name__}: {error}") from error


class LostHook(Signal):
    """specrun has lost its hold on a library, so no verdict of this run could be trusted."""
