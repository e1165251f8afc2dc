"""One test, fully rendered: all that a child process needs to run it."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from specrun.model.change import Labels
from specrun.model.checks import Level
from specrun.model.location import Location
from specrun.model.sizes import Range, Sizes

LAYOUTS = ("contiguous", "transposed", "padded", "strided", "misaligned", "far", "farther")
# An axis of one of these names is a launch option.
OPTION_AXES = ("num_warps", "num_stages", "num_ctas")
RESOURCES = ("registers", "spills", "shared")
# What setup, kernel source and expressions use without an import.
MODULE_NAMES = ("torch", "triton", "tl", "np", "math", "device")
# Beyond those, the axes, dtypes and target: names in every expression, and in those of one key.
EXPRESSION_NAMES = ("inf", "nan", "with_parameters", "pack4", "unpack4")
EXPECT_NAMES = ("before", "after", "result", "cotangent")
ASSERT_NAMES = ("before", "after", "stdout", "result")


@dataclass(frozen=True)
class Expression:
    """Python source for `eval`. YAML constants and lists arrive as source too, lists as tuples."""

    text: str
    at: Location


@dataclass(frozen=True)
class Part(Expression):
    """One of several outputs that an expression gives together. Its own text gives just this one."""

    whole: Expression
    index: int
    count: int


@dataclass(frozen=True)
class Source:
    """A piece of the case's module: rendered text, or a `.py` file that runs as it is."""

    text: str = ""
    origins: tuple[Location, ...] = ()  # where each line of the text was written
    file: str | None = None  # absolute


@dataclass(frozen=True)
class Kernel:
    """The kernel to launch. With neither `module` nor `file`, the case's own source defines it."""

    at: Location
    name: str | None = None  # None: the last top-level kernel
    module: str | None = None
    file: str | None = None  # absolute


class Role(StrEnum):
    IN = "in"
    OUT = "out"
    INOUT = "inout"
    SCRATCH = "scratch"


@dataclass(frozen=True)
class TensorSpec:
    """Defaults are filled in: `dtype` may read `dtype_x` or `torch.float32`, `layout` may read `'padded'`.

    `shape` reads `None` where it is that of the values.
    """

    name: str
    at: Location
    shape: Expression
    dtype: Expression
    layout: Expression
    role: Role
    values: Expression | None = None
    grad: Expression | None = None
    live: Expression | None = None  # where it is false, the tensor holds NaN


@dataclass(frozen=True)
class Argument:
    names: tuple[str, ...]  # several unpack the value
    value: Expression


@dataclass(frozen=True)
class DeclaredResult:
    """What `tensors` says of something that a call returns."""

    dtype: Expression | None = None
    shape: Expression | None = None


@dataclass(frozen=True, kw_only=True)
class CaseRule:
    at: Location
    when: str | None = None  # a condition


@dataclass(frozen=True, kw_only=True)
class ToleranceRule(CaseRule):
    output: str | None = None
    numbers: Mapping[str, Expression] = field(default_factory=dict)  # rtol, atol, ulp, rms, max_mismatched_ratio
    exact: bool = False
    precision: str | None = None
    is_inherited: bool = False  # from the defaults or a template


@dataclass(frozen=True, kw_only=True)
class RaisesRule(CaseRule):
    type: str | None = None
    match: str | None = None

    @property
    def expects_compile_error(self) -> bool:
        return self._class_name in ("CompilationError", "CompileTimeAssertionFailure", "UnsupportedLanguageConstruct")

    @property
    def may_need_a_device(self) -> bool:
        """Whether a device fault, or a limit that is checked only when a kernel is loaded, could satisfy the rule."""
        return self._class_name in ("RuntimeError", "AcceleratorError", "OutOfResources", "PTXASError")

    @property
    def _class_name(self) -> str:
        return (self.type or "").rpartition(".")[2]


@dataclass(frozen=True, kw_only=True)
class IrRule(CaseRule):
    stage: str
    contains: tuple[str, ...] = ()
    lacks: tuple[str, ...] = ()
    count: int | None = None  # how often each of `contains` must match


@dataclass(frozen=True, kw_only=True)
class ResourcesRule(CaseRule):
    limits: Mapping[str, int]  # by the names of RESOURCES


@dataclass(frozen=True, kw_only=True)
class ReasonRule(CaseRule):
    """A skip or an xfail."""

    reason: str
    strict: bool = True
    match: str | None = None  # of an xfail: a regex that the failure must match


@dataclass(frozen=True, kw_only=True)
class WaiveRule(CaseRule):
    checks: tuple[str, ...]
    reason: str


@dataclass(frozen=True, kw_only=True)
class Case:
    name: str  # "row_sum[float16-3-129]": the id within its file
    entry: str
    at: Location  # of the entry, in the spec
    axes: Mapping[str, object]  # scalars, DType, Record and tuples of them
    seed: int  # 63 bits, from the entry's name and the axis values that the id shows
    unread_axes: tuple[str, ...] = ()  # nothing in the spec reads them; a kernel parameter or an option still may
    backend: str = "triton"
    sources: tuple[Source, ...] = ()  # the setups, then the kernel source
    kernel: Kernel | None = None  # with a call, only a named kernel: the call sees it under its name
    call: Expression | None = None
    tensors: tuple[TensorSpec, ...] = ()
    results: Mapping[str, DeclaredResult] = field(default_factory=dict)  # by output: "result", "result[0]"
    args: tuple[Argument, ...] = ()
    grid: Expression | None = None
    options: Mapping[str, Expression] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    expect: Mapping[str, Expression] = field(default_factory=dict)  # by output: "out", "result[0]", "x.grad"
    masks: Mapping[str, Expression] = field(default_factory=dict)  # by output, the elements that count
    upcast: bool = True
    asserts: tuple[Expression, ...] = ()
    tolerance: tuple[ToleranceRule, ...] = ()
    raises: tuple[RaisesRule, ...] = ()
    ir: tuple[IrRule, ...] = ()
    resources: tuple[ResourcesRule, ...] = ()
    baseline: Expression | None = None  # `specrun bench` alone reads this and the next
    work: Mapping[tuple[str, str], Expression] = field(default_factory=dict)  # by ("bytes", "forward") and the like
    skip: tuple[ReasonRule, ...] = ()
    xfail: tuple[ReasonRule, ...] = ()
    waive: tuple[WaiveRule, ...] = ()
    vary: tuple[Range, ...] = ()
    configs: Labels = ()  # autotune configs, to be used alone in every run
    level: Level | None = None  # in place of the run's, for one of many tries of the same entry
    guard_allocations: bool = True
    timeout: float = 300.0

    def seed_under(self, run_seed: int) -> int:
        return int.from_bytes(hashlib.sha256(f"{self.seed} {run_seed}".encode()).digest()[:8]) >> 1


class Resized(NamedTuple):
    """A case as its entry would give it, if it listed other sizes."""

    case: Case
    listing: str  # the YAML that lists them


Resize = Callable[[Sizes], Resized]  # raises `SpecError` if the entry is faulty at those sizes


def is_within(path: str, output: str) -> bool:
    """Whether a path such as `result[0]` names the output, or a part of it."""
    return path == output or (path.startswith((f"{output}[", f"{output}.")) and path != f"{output}.grad")
