"""What a subject asks of a backend, and what a backend tells it."""

from __future__ import annotations

import hashlib
import inspect
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from specrun.backends.roundings import Roundings
from specrun.backends.trace_results import Trace
from specrun.compare.raises import Cause
from specrun.model.backends import Ability
from specrun.model.case import OPTION_AXES, Case
from specrun.model.change import Labels, Widening, joined
from specrun.model.checks import Level
from specrun.model.location import Location
from specrun.model.notes import RUN, Caveat, NotChecked
from specrun.model.outcome import Binary
from specrun.model.target import Target
from specrun.util.files import write_whole
from specrun.util.tracebacks import chain

if TYPE_CHECKING:
    from specrun.tensors.memory import Memory


class Parameter(NamedTuple):
    name: str
    required: bool = True


class Depth(Enum):
    """How far a launch goes."""

    RUN = "run"
    COMPILE = "compile"
    COMPILE_AHEAD = "compile ahead"  # for another process to find; the result is only a hint
    TYPE_CHECK = "type check"  # the compiler's front end is enough


@dataclass
class Launches:
    """One run of the code under test. The subject sets the first group of fields, the backend fills the second."""

    target: Target  # what kernels are run on, or compiled for
    depth: Depth = Depth.RUN
    memory: Memory | None = None
    pins: Labels = ()  # some of `configs` from the first run, to be used alone; several only by `kernel_of`
    limit: int | None = None  # stop the code under test after this many launches
    lock_file: str | None = None  # shared by all processes, so that no two compile one kernel
    announce: Callable[[str], None] = lambda config: None  # lets a crash or a deadline name the config
    note_shortage: Callable[[str], None] = lambda error: None  # for a trace that goes on without memory it needs
    locate: Callable[[str, int], Location] = Location  # maps a rendered line to where it was written
    bind: Callable[[list[Parameter]], dict[str, Any]] = lambda parameters: {}  # for those known only in `launch`
    work_folder: Path | None = None
    level: Level = Level.BASIC
    waived: frozenset[str] = frozenset()  # names of checks, for those that a backend makes during a launch
    traced: bool = False  # record every access to memory
    traces_all: bool = False  # also the launches of a tuner, and those in which nothing can conflict
    keeps_to_owners: bool = False  # the tensors were placed apart, so no offset rightly leads from one into another
    widening: Widening | None = None  # only for a backend with `Ability.WIDENS`
    timed: bool = False  # autotuners time their configs, as they do outside specrun

    count: int = 0
    ir: list[Mapping[str, str]] = field(default_factory=list)  # stage to text, for each distinct kernel
    binaries: list[Binary] = field(default_factory=list)  # each distinct kernel, those of autotune configs too
    configs: list[str] = field(default_factory=list)  # autotune configs, each to be run alone
    kernel_of: dict[str, str] = field(default_factory=dict)  # by config; those of different kernels are pinned at once
    pins_taken: set[str] = field(default_factory=set)  # of several that are pinned, those that were launched
    active_config: str | None = None  # the one being timed
    can_hide_fills: bool = False  # a stray or poisoned value may have been dropped, as a maximum drops NaN
    uses_tf32: bool = False
    roundings: Roundings = field(default_factory=Roundings)
    narrow_lines: dict[tuple[str, int], str] = field(default_factory=dict)  # that could be widened, with what rounds
    unchecked: list[Caveat] = field(default_factory=list)
    trace: Trace | None = None  # None if nothing records accesses to memory here
    generated_file: str | None = None
    cache_hits: int = 0
    cache_misses: int = 0
    compile_seconds: float = 0.0

    @property
    def pinned(self) -> str | None:
        """For a backend that gives no `kernel_of`, and so never has more than one pin."""
        return joined(self.pins) or None

    @property
    def compile_only(self) -> bool:
        return self.depth is not Depth.RUN

    @contextmanager
    def compiling(self) -> Iterator[None]:
        started, before = time.perf_counter(), self.compile_seconds
        try:
            yield
        finally:
            self.compile_seconds = before + time.perf_counter() - started

    def not_checked(self, text: str, *, code: str = "backend", check: str = RUN) -> None:
        """Names, in the outcome, what this backend could not check. `code` is for programs that read the report."""
        note = NotChecked(code, text, check=check)
        if note not in self.unchecked:
            self.unchecked.append(note)

    def keep_generated(self, code: str, suffix: str) -> None:
        """Gives generated code to the stage `source` of `ir` rules; a failure's report points to the first kept."""
        if {"source": code} not in self.ir:
            self.ir.append({"source": code})
        if self.work_folder and not self.generated_file:
            path = self.work_folder / "generated" / f"{hashlib.sha256(code.encode()).hexdigest()[:16]}{suffix}"
            write_whole(path, code)
            self.generated_file = str(path)


class Backend(ABC):
    """A backend is made once in each process that needs it. Any method may raise `Unsupported` to skip the case."""

    needs_torch_to_compile = True  # if not, kernels are compiled on stand-ins for tensors while torch still loads
    compiles_ahead = True  # false if one process cannot find what another has compiled
    launches_on_torchs_stream = False  # if so, `launch` is called without waiting until its tensors are filled
    abilities = Ability.NONE
    option_axes: tuple[str, ...] = OPTION_AXES  # an axis of one of these names is an option

    @property
    def shows_launches(self) -> bool:
        return Ability.SHOWS_LAUNCHES in self.abilities

    def before_case(self, case: Case, target: Target) -> None:  # noqa: B027
        """Called first of all: the place to skip a case before slow libraries are loaded for it."""

    def begin_case(self, target: Target) -> dict[str, object]:
        """Called before a case's source runs. Returns names that the source may use without an import."""
        return {}

    def loading(self) -> AbstractContextManager[object]:
        """Surrounds the run of a case's source, and the import of a kernel that it names."""
        return nullcontext()

    def end_case(self, module_name: str) -> None:  # noqa: B027
        """Forget whatever was kept of the case's module."""

    @abstractmethod
    def is_kernel(self, value: object) -> bool:
        """Of a case's source, the last top-level value for which this holds is launched."""

    def parameters(self, kernel: Any) -> list[Parameter]:
        """What the spec's args, tensors and axes bind to, by name."""
        declared = inspect.signature(kernel).parameters.values()
        named = (each for each in declared if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD))
        return [Parameter(each.name, each.default is each.empty) for each in named]

    @abstractmethod
    def launch(
        self, kernel: Any, arguments: dict[str, Any], grid: Any, options: dict[str, Any], launches: Launches
    ) -> None:
        """Run the kernel on the torch tensors in `arguments`, or just compile it if `launches.compile_only`."""

    def call(self, function: Callable[[Mapping[str, Any]], Any], values: dict[str, Any], launches: Launches) -> Any:
        """Evaluate a `call`: `function(values)`, where `values` are the tensors and args that it reads."""
        return function(values)

    def watch(self, launches: Launches) -> AbstractContextManager[object]:
        """Surrounds `launch`, or `call` and its backward pass, to see launches that the code makes itself."""
        return nullcontext()

    def causes(self, error: BaseException) -> list[Cause]:
        """The exception's chain, outermost first."""
        return [Cause(type(each), str(each)) for each in chain(error)]

    def is_compile_error(self, error: BaseException) -> bool:
        """Whether the error shows the kernel wrong even though nothing was run."""
        return False

    def where(self, error: BaseException) -> tuple[str, int] | None:
        """The file and line of the kernel that a compile error points at."""
        return None

    def emulation_limit(self, error: BaseException) -> str | None:
        """A reason to skip, if the error can only be the interpreter's own given that the kernel compiles."""
        return None
