"""What running a case gives."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, NamedTuple

from specrun.model.case import Case
from specrun.model.change import Change
from specrun.model.exploring import Explored
from specrun.model.location import Location
from specrun.model.notes import Advice, Caveat
from specrun.model.sizes import Sizes, Workload
from specrun.model.target import Target
from specrun.model.timing import Timing


class Verdict(StrEnum):
    PASSED = "passed"
    COMPILED = "compiled"
    FAILED = "failed"
    CRASHED = "crashed"
    TIMEOUT = "timeout"
    ERROR = "error"
    SKIPPED = "skipped"
    XFAILED = "xfailed"

    @property
    def is_failure(self) -> bool:
        return self in (Verdict.FAILED, Verdict.CRASHED, Verdict.TIMEOUT, Verdict.ERROR)


class Kind(StrEnum):
    """What was found."""

    VALUES = "values"
    SHAPE = "shape"
    DTYPE = "dtype"
    MISSING = "missing"
    UNWRITTEN = "unwritten"
    UNINITIALISED = "uninitialised"
    STRAY_WRITE = "stray-write"
    STRAY_READ = "stray-read"
    INPUT_CHANGED = "input-changed"
    RACE = "race"
    BARRIER = "missing-barrier"
    ASSERT = "assert"
    IR = "ir"
    RESOURCES = "resources"
    RAISES = "raises"
    BYPASS = "bypass"  # what was judged is not the kernels' work
    EXCEPTION = "exception"
    FAULT = "fault"
    DEADLINE = "deadline"
    SPEC = "spec"
    UNEXPECTED_PASS = "unexpected-pass"


OWN_FAILURE = "own-failure"  # the code of a finding that specrun's own checking raised
STRAYS = (Kind.STRAY_READ, Kind.STRAY_WRITE)


class Sample(NamedTuple):
    position: tuple[int, ...]
    got: str
    want: str


@dataclass(frozen=True)
class ErrorMap:
    """Where the wrong elements lie: the tensor as rows of its last dimension, pooled into a small grid."""

    shape: tuple[int, ...]
    cells: tuple[tuple[float, ...], ...]  # the share of each cell's elements that is wrong


@dataclass(frozen=True)
class Finding:
    kind: Kind
    message: str  # one line that stands alone
    output: str | None = None
    at: Location | None = None
    samples: tuple[Sample, ...] = ()
    details: tuple[str, ...] = ()  # figures, or a traceback
    hints: tuple[Advice, ...] = ()
    error_map: ErrorMap | None = None
    check: str | None = field(default=None, compare=False)  # the name that `waive` takes
    change: Change | None = field(default=None, compare=False)  # the run that showed it
    source: str | None = None  # the tensor that was read, where that is not the output
    code: str = ""  # tells findings of one kind apart, and never changes once released; empty where the kind says all
    is_refusal: bool = field(default=False, compare=False)  # an exception that turns the input down on purpose
    is_from_an_operation: bool = field(default=False, compare=False)  # one of Triton's raised it, of its operands


@dataclass(frozen=True)
class Measurement:
    """How far an output lay from its reference, over the finite elements."""

    output: str
    max_error: float
    bound_used: float  # the largest error over its bound: above 1 is a mismatch; may be infinite


@dataclass(frozen=True)
class Binary:
    """What one compiled kernel takes of the GPU."""

    kernel: str
    config: str | None  # the label of an autotune config
    registers: int  # for each thread
    spills: int  # 4-byte words for each thread
    shared: int  # bytes for each program

    @property
    def label(self) -> str:
        return self.config or self.kernel


class Excerpt(NamedTuple):
    """Some elements of an output or of its reference, at places that depend on the shape alone."""

    output: str
    shape: tuple[int, ...]
    values: tuple[float, ...]
    slack: float = 0.0  # of a reference: an RMS error that rounding or a stated tolerance could explain


class CaughtWarning(NamedTuple):
    category: tuple[str, ...]  # "module:Class" for the class and each of its bases
    message: str
    file: str
    line: int


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    findings: tuple[Finding, ...] = ()
    reason: str = ""  # of a skip or an xfail; on the interpreter's failure, why to skip if the kernel compiles
    measurements: tuple[Measurement, ...] = ()
    binaries: tuple[Binary, ...] = ()  # of the first run
    timings: tuple[Timing, ...] = ()  # this and the next only from `specrun bench` and `specrun grade`
    untimed: tuple[str, ...] = ()  # why the case, or a baseline for it, was not timed
    weaknesses: tuple[Caveat, ...] = ()  # each becomes a WeakCheck
    unchecked: tuple[Caveat, ...] = ()
    waived: tuple[tuple[str, str], ...] = ()  # each check with its reason
    target: Target | None = None
    kernel_file: str | None = None  # the rendered module
    generated_file: str | None = None  # the code that the backend made of it
    stdout: str = ""
    stderr: str = ""
    warnings: tuple[CaughtWarning, ...] = ()
    launches: int = 0  # in the case's first run
    cache_hits: int = 0  # kernels found compiled
    cache_misses: int = 0
    seconds: float = 0.0
    compile_seconds: float = 0.0
    spoils_process: bool = False  # a device fault lasts for the life of the process
    out_of_memory: bool = False
    met_a_shortage: bool = False  # the GPU refused some memory, so a check may have done less than it can
    workload: Workload | None = None  # only of a case that has `vary`
    sizes_passed: int = 0  # beyond those that the case lists
    sizes: Sizes | None = None  # those at which the findings were made, if the case does not list them
    explored: Explored | None = None
    neighbour: Case | None = None  # in which exploring made the findings
    # These two only from `specrun grade`.
    excerpts: tuple[Excerpt, ...] = ()
    torch_share: float | None = None  # of the reference's work, how much the call leaves to torch

    @property
    def was_short_of_memory(self) -> bool:
        return self.out_of_memory or self.met_a_shortage

    @property
    def costs(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("seconds", "compile_seconds", "cache_hits", "cache_misses")}

    def with_costs_of(self, other: "Outcome") -> "Outcome":
        """Added to its own."""
        return replace(self, **{name: cost + other.costs[name] for name, cost in self.costs.items()})

    @property
    def proves_nothing(self) -> bool:
        """It is red only because these inputs leave nothing to compare, or the kernels nothing to do.

        That is the author's to mend in a case that they wrote, and no fault at inputs that specrun chose.
        """
        is_idle = (
            each.kind in (Kind.SPEC, Kind.BYPASS) and each.check in ("vacuous", "upcast", "bypass")
            for each in self.findings
            if each.code != "fallback"
        )
        return bool(self.findings) and sum(is_idle) == len(self.findings)
