"""What a backend's trace of memory accesses showed. The checks in `specrun.checks.traced` put it into words."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from specrun.model.outcome import Finding
from specrun.tensors.layouts import Geometry


class Access(NamedTuple):
    is_write: bool
    is_atomic: bool
    program: tuple[int, int, int]
    warp: int | None  # None where the recorder knows no warps
    file: str
    line: int


class Element(NamedTuple):
    tensor: str
    geometry: Geometry
    offset: int  # from the tensor's first element


class Lack(Enum):
    """What would have ordered two programs."""

    ATOMICS = auto()  # no atomic passes anything from one to the other
    EARLIER_ACCESS = auto()  # some do, but an access lies outside what they protect
    SEM = auto()  # they are relaxed, or of the scope cta
    BARRIER = auto()  # one warp makes the atomic without waiting for the others


class Conflict(NamedTuple):
    element: Element  # the first of them
    count: int  # type: ignore[assignment]
    store: Access
    other: Access
    lack: Lack = Lack.BARRIER


class Store(NamedTuple):
    element: Element
    count: int  # type: ignore[assignment]
    access: Access
    has_integer_atomics: bool  # as a lock or a counter has


class PoisonLoads(NamedTuple):
    """The loads of one line that gave a tensor's poison. A right value can look like it, but not like two."""

    geometry: Geometry
    offsets: Any  # an array
    marks: Any  # for each offset, a number that the same load has in another run too


@dataclass
class Trace:
    """Of all the launches of one run."""

    needs_run: bool = False  # only another run, with `Launches.traced`, will tell
    launches: int = 0
    races: list[Conflict] = field(default_factory=list)
    missing_barriers: list[Conflict] = field(default_factory=list)
    strays: list[Finding] = field(default_factory=list)
    stores: dict[str, Store] = field(default_factory=dict)  # by tensor, for those that started with values
    poison_loads: dict[tuple[str, str, int], PoisonLoads] = field(default_factory=dict)  # by tensor, file and line
    unchecked: dict[str, str | None] = field(default_factory=dict)  # each text with its check, or None for all
