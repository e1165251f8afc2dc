"""How a run differs from the first. It is plain data, so that a finding can name its run in any process."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum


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

    def guards_of(self, name: str) -> Fill:
        return Fill.ZERO if name in self.zero_around else self.guards


class Counting(Enum):
    """Which elements of a probe's outputs are judged."""

    STEADY = "steady"  # those whose reference is finite and continuous
    NAN = "nan"  # also those that a NaN must reach
    INFINITIES = "infinities"  # also those whose reference is infinite
    TIES = "ties"  # also those at a step, where the reference says which side is right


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
    twin: bool = False  # float32 stands in for float16 and bfloat16
    second_call: bool = False  # the values are drawn anew, and a call on the first values goes before
    other_device: bool = False  # the tensors lie on a GPU that is not the current one


@dataclass(frozen=True)
class Change:
    """`Change()` is the first run itself."""

    filling: Filling = field(default_factory=Filling)
    config: str | None = None  # an autotune config to be used alone, or those of several kernels `joined`
    contiguous: bool = False  # no tensor has its layout
    traced: bool = False  # the backend records every access to memory
    probe: Probe | None = None

    @property
    def remark(self) -> str:
        """The end of a failure's first line."""
        probe = f"; with {self.probe.words}" if self.probe else ""
        return probe + (f"; under autotune {self.config}" if self.config else "")


def joined(labels: Iterable[str]) -> str:
    return " and ".join(labels)


def labels_in(config: str | None) -> list[str]:
    return re.split(r"(?<=\)) and (?=config )", config) if config else []
