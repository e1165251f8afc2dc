"""What a backend's trace of memory accesses showed. The checks in `specrun.checks.traced` put it into words."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from specrun.model.notes import NotChecked
from specrun.model.outcome import Finding
from specrun.tensors.layouts import Geometry

MOST_REPORTED = 6  # conflicts of one kind


class TracedAccess(NamedTuple):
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
    """What would have ordered two accesses."""

    ATOMICS = auto()  # no atomic passes anything from one to the other
    EARLIER_ACCESS = auto()  # some do, but an access lies outside what they protect
    SEM = auto()  # they are relaxed, or of the scope cta
    BARRIER = auto()  # one warp makes the atomic without waiting for the others
    COMPLETION = auto()  # nothing waits until a store by descriptor has reached global memory


class Conflict(NamedTuple):
    element: Element  # the first of them
    count: int  # type: ignore[assignment]
    store: TracedAccess
    other: TracedAccess
    lack: Lack


@dataclass(eq=False)
class Clashes:
    """The cells of one tensor on which the accesses of one launch conflict. The arrays have a row for each, by address.

    Which of them count is known only after the call, when the masks of its outputs are.
    """

    tensor: str
    geometry: Geometry
    start: int  # the tensor's address
    itemsize: int
    addresses: Any
    sizes: Any  # in bytes
    is_read: Any  # by a program of this launch or of a later one
    accesses: Callable[[int], tuple[TracedAccess, TracedAccess]]  # of a row: a store, and what it conflicts with
    lack: Lack = Lack.BARRIER

    @property
    def lines(self) -> Hashable:
        """The same for the same fault in another launch."""
        return self.tensor, frozenset((each.file, each.line) for each in self.accesses(self.is_read.argmax()))

    def conflict(self, left_out: Any = ()) -> Conflict | None:
        """`left_out` has the addresses of elements whose values do not count: there, unless read, any store may win."""
        import numpy as np

        counts = np.maximum(self.sizes // self.itemsize, 1).astype(np.int64)
        rows = np.repeat(np.arange(len(counts)), counts)
        offsets = (
            (self.addresses[rows] - self.start) // self.itemsize
            + np.arange(len(rows))
            - (counts.cumsum() - counts)[rows]
        )
        matters = self.is_read[rows] | ~np.isin(self.start + offsets * self.itemsize, left_out)
        if not matters.any():
            return None
        element = Element(self.tensor, self.geometry, int(offsets[matters.argmax()]))
        return Conflict(element, len(np.unique(offsets[matters])), *self.accesses(rows[matters.argmax()]), self.lack)


class Store(NamedTuple):
    element: Element
    count: int  # type: ignore[assignment]
    access: TracedAccess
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
    too_long: str = ""  # why some launch could not be traced in full
    launches: int = 0
    races: list[Clashes] = field(default_factory=list)
    missing_barriers: list[Clashes] = field(default_factory=list)
    strays: list[Finding] = field(default_factory=list)
    stores: dict[str, Store] = field(default_factory=dict)  # by tensor, for those that started with values
    poison_loads: dict[tuple[str, str, int], PoisonLoads] = field(default_factory=dict)  # by tensor, file and line
    unchecked: list[NotChecked] = field(default_factory=list)

    @property
    def is_whole(self) -> bool:
        return not self.needs_run and not self.too_long

    def not_checked(self, code: str, text: str, check: str = "") -> None:
        """Without `check`, it concerns all that read the trace."""
        gap = NotChecked(code, text, check=check)
        if gap not in self.unchecked:
            self.unchecked.append(gap)
