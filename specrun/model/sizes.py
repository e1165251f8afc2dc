"""What `vary` says, and what a run tells of the sizes that matter to its kernels."""

from collections.abc import Mapping
from dataclasses import dataclass

from specrun.model.location import Location

SIZES_CHECK = "sizes"  # as `waive` takes it. The pool makes this check, since each size is a case of its own

Sizes = Mapping[str, int | tuple[int, ...]]  # other values for some of a case's axes


@dataclass(frozen=True)
class Condition:
    text: str
    at: Location


@dataclass(frozen=True)
class Range:
    """The valid sizes of an axis, or of one dimension of an axis that holds a shape."""

    axis: str
    low: int
    high: int  # valid itself
    step: int = 1  # the sizes are its multiples
    conditions: tuple[Condition, ...] = ()
    dimension: int | None = None

    @property
    def name(self) -> str:
        return self.axis if self.dimension is None else f"{self.axis}[{self.dimension}]"


@dataclass(frozen=True)
class Workload:
    """What a case's first run launched. A backend that cannot tell leaves all but `elements` empty."""

    blocks: frozenset[int] = frozenset()  # whole numbers among the constexpr arguments, of every autotune config
    constants: frozenset[int] = frozenset()  # those in the kernels' own code
    grids: frozenset[int] = frozenset()  # the lengths of grid axes
    paths: frozenset[str] = frozenset()  # each kernel with its flags, and the grid axes that have several programs
    accesses: int = 0  # loads and stores that were interpreted
    elements: int = 0  # of the case's tensors
