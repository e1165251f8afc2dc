"""What is wrong with a file, and where."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from specrun.model.location import Location, display_path
from specrun.spec import limits
from specrun.util.wording import printable


@dataclass(frozen=True, order=True)
class Problem:
    at: Location
    message: str

    def __str__(self) -> str:
        return printable(f"{display_path(self.at.file)}:{self.at.line}:{self.at.column}: {self.message}")


class Invalid(Exception):
    """Ends the piece of work that met a problem."""

    def __init__(self, at: Location, message: str) -> None:
        super().__init__(at, message)
        self.at, self.message = at, message


class TooLarge(Invalid):
    """Ends the work on the whole file."""


class Problems:
    """Collects problems. One that many cases or entries share is kept once."""

    def __init__(self) -> None:
        self._found: dict[tuple[Location, str], Problem] = {}
        self.count = 0  # with repeats, so that a step can tell whether it met any

    def add(self, at: Location, message: str, context: str = "") -> None:
        self.count += 1
        if len(self._found) == limits.PROBLEMS:
            raise TooLarge(at, f"checking stops here, after {limits.PROBLEMS:,} problems")
        self._found.setdefault((at, message), Problem(at, message + context))

    @contextmanager
    def catching(self) -> Iterator[None]:
        try:
            yield
        except TooLarge:
            raise
        except Invalid as invalid:
            self.add(invalid.at, invalid.message)

    @contextmanager
    def ending(self) -> Iterator[None]:
        """Around all the work on a file: whatever ends it is its last problem."""
        try:
            yield
        except Invalid as invalid:
            self._found.setdefault((invalid.at, invalid.message), Problem(invalid.at, invalid.message))

    def sorted(self) -> tuple[Problem, ...]:
        return tuple(sorted(self._found.values()))
