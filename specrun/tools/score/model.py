"""The nouns of a score."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, StrEnum
from functools import cached_property
from typing import NamedTuple

from specrun.model.case import Case
from specrun.model.outcome import Outcome
from specrun.search.sightings import CaseSurvey
from specrun.spec import CaseRef
from specrun.tools.score.edits import Edit


class Saw(Enum):
    """What a site saw, numbered as the backend records it."""

    TRUE = 0
    FALSE = 1
    CONSTANT = 2


class Rendering(NamedTuple):
    """A kernel or a helper as one case has it. A template may render one kernel as several."""

    name: str
    text: str
    file: str  # where it was written
    lines: tuple[int, ...]  # there, for each line of the text
    may_wait: bool = False  # in a way that no count of its loops would end

    @property
    def home(self) -> tuple[str, int, str]:
        return self.file, self.lines[0], self.name


@dataclass(frozen=True)
class Covered(Outcome):
    """The outcome of a case's instrumented run."""

    seen: Mapping[Rendering, frozenset[tuple[int, Saw]]] = field(default_factory=dict)  # with its sites' numbers
    arguments: Mapping[Rendering, Mapping[str, frozenset[object]]] = field(default_factory=dict)  # `...` is a tensor
    trips: int = 0  # of interpreted loops, in the longest run
    elements: int = 0  # of the case's tensors
    data: str = ""  # a digest of its inputs and outputs
    files: frozenset[str] = frozenset()  # all that were read during the run
    survey: CaseSurvey | None = None


@dataclass(frozen=True)
class Tried(Outcome):
    """The outcome of a case with a mutant in it."""

    compiles: bool = True
    is_same: bool | None = None  # whether the code was that of the kernel; None if the function was not compiled
    accident: str = ""  # an error of the operating system, which is none of the mutant's doing


@dataclass(frozen=True, eq=False)
class PassingCase:
    """A case that passes, and so can kill mutants."""

    case: Case
    ref: CaseRef  # of which it may be another size
    passed: Outcome
    covered: Covered

    @cached_property
    def shown(self) -> frozenset[tuple[object, object]]:
        """All that it shows of its kernels, in terms that hold for any rendering of them."""
        return frozenset((function.home, each) for function, seen in self.covered.seen.items() for each in seen)

    def saw(self, function: Rendering, site: int, what: Saw = Saw.TRUE) -> bool:
        return (site, what) in self.covered.seen.get(function, ())


def why_not(outcome: Outcome) -> str:
    return outcome.findings[0].message if outcome.findings else outcome.reason or "the device refused a probe"


class Status(StrEnum):
    KILLED = "killed"
    SURVIVED = "survived"
    HARMLESS = "marked harmless"
    INVALID = "does not compile"
    SAME = "same code"
    DISCARDED = "changes only discarded lanes"
    UNJUDGED = "not judged"


@dataclass(eq=False)
class Mutant:
    line: int  # where it was written
    edits: dict[Rendering, Edit]  # the same change, in each rendering that has the statement
    status: Status = Status.UNJUDGED
    remark: str = "the run ended before its turn"  # how it was killed, the author's reason, or why it was not judged
    killer: str = ""  # a case's id
    is_left_over: bool = True  # time ran out, or the machine failed: another run could judge it
    advice: int | None = None  # the number of the advice that kills it

    @property
    def edit(self) -> Edit:
        return next(iter(self.edits.values()))


class Gap(NamedTuple):
    line: int
    kind: str
    message: str


@dataclass(eq=False)
class ScoredKernel:
    name: str
    file: str
    line: int
    functions: list[Rendering]
    samples: list[PassingCase]  # those that have it
    mutants: list[Mutant] = field(default_factory=list)


@dataclass(frozen=True)
class Suggestion:
    what: str  # a sentence that ends before the text
    text: str  # to paste
    fates: Mapping[Mutant, Status]  # of the survivors that it kills, or shows not to count

    @property
    def kills(self) -> int:
        return list(self.fates.values()).count(Status.KILLED)


class KillCount(NamedTuple):
    killed: int
    counted: int

    @property
    def percent(self) -> float | None:
        return 100 * self.killed / self.counted if self.counted else None

    def __str__(self) -> str:
        """Rounded down, so that what is shown as 90% meets `--fail-under 90`."""
        if not self.counted:
            return "no mutant counts"
        return f"{1000 * self.killed // self.counted / 10:g}% ({self.killed} of {self.counted} mutants killed)"


def tally(mutants: list[Mutant]) -> KillCount:
    statuses = [mutant.status for mutant in mutants]
    return KillCount(statuses.count(Status.KILLED), statuses.count(Status.KILLED) + statuses.count(Status.SURVIVED))


@dataclass
class Score:
    target: str
    level: str
    kernels: list[ScoredKernel]
    notes: list[str]
    advice: list[Suggestion] = field(default_factory=list)
    seconds: float = 0.0  # that the mutants took
    runs: int = 0
    reused: int = 0

    @property
    def left_over(self) -> int:
        return sum(mutant.is_left_over for mutant in self.mutants)

    @property
    def mutants(self) -> list[Mutant]:
        return [mutant for kernel in self.kernels for mutant in kernel.mutants]
