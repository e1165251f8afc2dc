"""The time that one run may spend on exploring, shared among all that it explores."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

DEFAULT_SECONDS = 600.0
LEAST_SECONDS = 2.0  # a shorter search would end before it had compiled anything
# Most searches end before their share does, so an early one may take this many even shares.
GENEROSITY = 4


@dataclass(frozen=True)
class Share:
    """What one search may spend."""

    deadline: float  # as `time.monotonic` counts
    is_open_ended: bool  # it goes on to its deadline, not only through its usual number of tries

    @property
    def is_spent(self) -> bool:
        return time.monotonic() >= self.deadline


class TimeBudget:
    """With no `seconds`, each search makes its usual tries, and the clock only keeps a large run from taking hours."""

    def __init__(self, seconds: float | None, searches: int) -> None:
        self._is_open_ended, self._seconds, self._searches = seconds is not None, seconds or DEFAULT_SECONDS, searches
        self._kept = self._seconds / max(searches, 1) / 2  # for each search to come, however long the others take
        self._saved = LEAST_SECONDS

    def next_seconds(self) -> float:
        """Is asked once for each of the searches, also for one that is not made after all."""
        even = max(self._seconds, 0) / max(self._searches, 1)
        self._searches -= 1
        spare = self._seconds - self._searches * self._kept
        seconds = even if self._is_open_ended else max(even, min(GENEROSITY * even, spare))
        if seconds < LEAST_SECONDS:  # too many to make them all: one in every few is made, up to the end of the run
            self._saved += even
            seconds = LEAST_SECONDS if self._saved >= LEAST_SECONDS else 0.0
            self._saved -= seconds
        return max(min(seconds, self._seconds), 0)

    @contextmanager
    def spending(self, seconds: float) -> Iterator[Share]:
        started = time.monotonic()
        try:
            yield Share(started + seconds, self._is_open_ended)
        finally:
            self._seconds -= time.monotonic() - started
