"""How a run differs from the first. It is plain data, so that a finding can name its run in any process."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

Labels = tuple[str, ...]  # of autotune configs, at most one for each kernel


class Fill(Enum):
    MARKED = "marked"  # NaN where the dtype has one: spoils every sum
    HIGH = "high"  # spoils a maximum, which may skip NaN
    LOW = "low"  # spoils a minimum
    ZERO = "zero"  # spoils nothing: shows whether a result depends on the fill


@dataclass(frozen=True)
class Filling:
    """What stands in guard zones, and as poison in what is yet to be written."""

    guards: Fill = Fill.MARKED
    poison: Fill = Fill.MARKED
    zero_around: frozenset[str] = field(default_factory=frozenset)  # tensors whose guards hold zeros instead
    revived: frozenset[str] = field(default_factory=frozenset)  # tensors whose dead slots hold ones in place of NaN

    def guards_of(self, name: str) -> Fill:
        return Fill.ZERO if name in self.zero_around else self.guards


class Counting(Enum):
    """Which elements of a probe's outputs are judged."""

    STEADY = "steady"  # those whose reference is finite and continuous
    NAN = "nan"  # also those that a NaN must reach
    INFINITIES = "infinities"  # also those whose reference is infinite
    TIES = "ties"  # also those at a step, where the reference says which side is right


@dataclass(frozen=True)
class Widening:
    """Takes rounding out of a run: floats of fewer bits are computed in this many, and dots at full precision."""

    bits: int  # 32 or 64
    line: tuple[str, int] | None = None  # then the tensors stay as they are, and only this line of a kernel is widened
    # The case's narrow dtype, such as "bfloat16". Then code that asks for a dtype takes the path that it takes in the
    # real run: an input tells Python the dtype that it had, and in a kernel a wide dtype equals this one.
    disguise: str = ""
    redrawn: bool = False  # stated values are not rounded either, and so keep a rule such as a sum of one

    @property
    def tensor_bits(self) -> int:
        """0 if the tensors stay as they are."""
        return 0 if self.line else self.bits


NO_LINE = ("", 0)  # a run that widens this changes nothing, but tells which lines could be widened


@dataclass(frozen=True)
class Probe:
    """Inputs that the author did not choose."""

    words: str  # follows "with": "large values in x"
    values: tuple[tuple[str, str], ...] = ()  # tensor and expression, as `values` takes it
    layouts: tuple[tuple[str, str], ...] = ()  # tensor and layout
    cotangent: str | None = None  # its layout
    growth: float = 1.0  # how many times as large as usual the values are
    counting: Counting = Counting.STEADY
    gradients: bool = True  # whether they count too
    widening: Widening | None = None
    second_call: bool = False  # the values are drawn anew, and a call on the first values goes before
    draw: int = 0  # above 0, the values are drawn anew, and each number gives others
    kept: tuple[str, ...] = ()  # args and tensors that the second call shares with the one before it, as a module
    stale: bool = False  # the reference multiplies the NaNs among `values` by zero, so it is given zeros there
    other_device: bool = False  # the tensors lie on a GPU that is not the current one


class Nudge(NamedTuple):
    """Each float starts larger or smaller by a share, as if it had been rounded otherwise."""

    share: float
    seed: int


@dataclass(frozen=True)
class Change:
    """`Change()` is the first run itself."""

    filling: Filling = field(default_factory=Filling)
    configs: Labels = ()  # autotune configs to be used alone
    contiguous: bool = False  # no tensor has its layout
    traced: bool = False  # the backend records every access to memory
    probe: Probe | None = None
    # These two are for a launch that is replayed.
    apart: bool = False  # arguments that overlap in memory get memory of their own
    nudge: Nudge | None = None

    @property
    def widening(self) -> Widening | None:
        return self.probe.widening if self.probe else None

    @property
    def remark(self) -> str:
        """The end of a failure's first line."""
        probe = f"; with {self.probe.words}" if self.probe else ""
        return probe + (f"; under autotune {joined(self.configs)}" if self.configs else "")


def joined(labels: Iterable[str]) -> str:
    return " and ".join(labels)
