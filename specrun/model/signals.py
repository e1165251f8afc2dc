"""What cuts a case short.

None is an `Exception`, so that no `except Exception` in Triton or in the code under test swallows or wraps one.
"""

from specrun.model.location import Location
from specrun.model.outcome import Finding, Kind


class Signal(BaseException):
    pass


class Unsupported(Signal):
    """The target cannot judge this case; the text says why."""


class Caught(Signal):
    """A check failed in the middle of a launch."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding.message)
        self.finding = finding


class SpecError(Signal):
    """The spec's own Python is at fault, not the code under test."""

    def __init__(self, message: str, at: Location | None, details: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.finding = Finding(Kind.SPEC, message, at=at, details=details)


class DeviceFault(Signal):
    """The GPU refuses all further work from this process."""


class EnoughLaunches(Signal):
    """A compile pass has seen every launch that the real run made."""
