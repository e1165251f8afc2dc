"""What exploring may change, and how much of it was done."""

from enum import StrEnum
from typing import NamedTuple

from specrun.util.wording import counted

EXPLORE_CHECK = "explore"  # as `waive` takes it


class Move(StrEnum):
    """A kind of step from a case to a neighbour. Its value is the name by which `waive` rules it out."""

    SIZE = "explore-sizes"
    ARGUMENT = "explore-arguments"
    SHAPE = "explore-shapes"
    VALUES = "explore-values"
    DTYPE = "explore-dtypes"
    LAYOUT = "explore-layouts"
    FAR = "explore-far"


EXPLORE_NAMES = (EXPLORE_CHECK, *map(str, Move))


class Explored(NamedTuple):
    """Of one search, or of several added up."""

    cases: int = 0
    tried: int = 0
    refused: int = 0  # by the reference, the code, or a precondition of the launch
    reached_before: int = 0  # sides of branches, masks and loops, by the listed cases
    reached: int = 0  # and with their neighbours

    def plus(self, other: "Explored") -> "Explored":
        return Explored(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))

    def __str__(self) -> str:
        tried = f"{counted(self.tried, 'neighbour')} tried, {self.refused:,} refused"
        return f"{tried}; sides of branches, masks and loops reached: {self.reached:,}, up from {self.reached_before:,}"
