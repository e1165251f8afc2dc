"""What a check says beside its findings. Programs read `check` and `code`, which never change once released."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

# These stand where a check's name does, for what no listed check covers. They cannot be waived.
RUN = "run"  # the code ran to its end
COMPILE = "compile"  # its kernels compile


class SubjectKind(Enum):
    """How the user asked for the checks, and so in which terms they can act on advice."""

    SPEC = auto()
    FUNCTION = auto()  # `specrun.check`
    LAUNCH = auto()  # the audit


@dataclass(frozen=True)
class Advice:
    """What to do next.

    `text` serves every kind of subject, so it names no key of a spec and no keyword of `specrun.check`. Advice that
    must name one is worded for each kind in `specrun.report.advice`, from its code and its facts.
    """

    code: str
    text: str = ""
    facts: Mapping[str, Any] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Caveat:
    """A limit on what a pass establishes."""

    code: str
    text: str
    advice: Advice | None = None
    check: str = ""  # the engine fills in the check that said it

    def __str__(self) -> str:
        return self.text


class Weak(Caveat):
    """Why a pass proves little. It becomes a `WeakCheck` warning."""


class NotChecked(Caveat):
    """What could not be judged, and why. It becomes a line of the summary."""


def waiver(check: str) -> Advice:
    return Advice("waive", facts={"check": check})


def distinct(caveats: Iterable[Caveat]) -> tuple[Caveat, ...]:
    return tuple(dict.fromkeys(caveats))
