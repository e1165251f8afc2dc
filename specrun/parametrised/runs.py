"""What a worker is asked, and what it answers. All of it is plain data, for a process that has not imported torch."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from specrun.audit.audited import Audited
from specrun.model.location import Location
from specrun.model.sizes import Workload
from specrun.parametrised.parameters import Values
from specrun.parametrised.ties import Stated

TWO_READS = "two reads"  # the operation in which tensors meet that one line turns into Python values


class Invocation(NamedTuple):
    """How pytest was started, so that a worker can start it alike."""

    words: tuple[str, ...]
    folder: str
    environment: dict[str, str]
    files: tuple[str, ...] = ()  # the only ones that the worker collects
    scratch: str = ""  # a folder for the worker to make, and for the search to remove


class ListedSet(NamedTuple):
    """One parameter set of a test function, whether or not this run has selected it."""

    node: str  # as pytest's id, but with the file's whole path
    function: str  # the id without the parameters
    at: Location
    values: Values
    is_marked: bool  # to be skipped or to fail
    stated: frozenset[Stated] = frozenset()

    @property
    def name(self) -> str:
        return self.node.partition("::")[2]


class Meeting(NamedTuple):
    """Where two tensors met."""

    operation: str
    lines: tuple[Location, ...]  # each running line of the user's, from the test function inwards
    instruction: int  # within the last of them


@dataclass(frozen=True)
class RunRequest:
    node: str
    changes: tuple[tuple[str, Any], ...] = ()
    draw: int = 0  # above 0: other random data, even if the test sets a seed
    watched: frozenset[Meeting] = frozenset()  # measured even if the test passes
    without_launches: bool = False


class Launching(NamedTuple):
    """A worker says which kernel it launches next, in case that is its last word."""

    name: str
    at: Location


class Side(NamedTuple):
    """One of two tensors that were compared."""

    figures: tuple[float, float, float]  # its least and greatest value, and a mean that depends on their order
    is_from_a_kernel: bool  # a launch was given a tensor with these values
    is_alone_not_finite: bool  # somewhere it holds NaN or an infinity, and the other side does not


@dataclass(frozen=True)
class Compared:
    """Two tensors of one shape. The figures are of the elements that are finite in both."""

    meeting: Meeting
    turn: int  # how many had met there before
    sides: tuple[Side, Side]
    worst: tuple[float, float]  # the two values that lie furthest apart for their size
    index: tuple[int, ...]  # of those
    typical: float  # the root mean square of the smaller side
    distance: float  # of the two as vectors, from 0 to 1
    share: float  # of elements that differ at all
    are_integers: bool
    step: float  # between 1 and the next value, in the narrowest float of the two and of the launches
    allowed: float  # the difference that the test's tolerance allows at `worst`; 0 if that is not known
    is_beneath_float16: bool  # the launches had values that float16 would lose


class End(Enum):
    PASSED = auto()
    ASSERTED = auto()  # an assertion failed, in the test or in what it called
    RAISED = auto()  # anything else, a skip too
    CUT_SHORT = auto()  # a launch raised, or the GPU faulted, so the rest of the test had no say
    CRASHED = auto()
    TIMED_OUT = auto()
    KILLED = auto()  # from outside, most likely for lack of memory


@dataclass(frozen=True)
class RunResult:
    end: End
    said: str = ""  # the exception's first line, or the cause of death
    at: Location | None = None  # the line of the test function that raised
    audited: tuple[Audited, ...] = ()
    compared: tuple[Compared, ...] = ()  # in the order in which they met
    asserts_on_a_tensor: bool = False  # the failing line is the test's own, and has read a tensor's value
    workload: Workload = field(default_factory=Workload)
    inputs: int = 0  # a digest of the shapes, indices and plain arguments that the launches and their wrappers got
    grids: tuple[tuple[int, ...], ...] = ()
    kernel: Launching | None = None  # of the last launch
    seconds: float = 0.0
    spoils_process: bool = False
