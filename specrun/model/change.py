"""How a run differs from the first. It is plain data, so that a finding can name its run in any process."""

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


@dataclass(frozen=True)
class Change:
    """`Change()` is the first run itself."""

    filling: Filling = field(default_factory=Filling)
    config: str | None = None  # an autotune config, to be used alone
    contiguous: bool = False  # no tensor has its layout
    traced: bool = False  # the backend records every access to memory

    @property
    def remark(self) -> str:
        """The end of a failure's first line."""
        return f"; under autotune {self.config}" if self.config else ""
