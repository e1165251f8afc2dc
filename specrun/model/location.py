"""A place in a file."""

from typing import NamedTuple


class Location(NamedTuple):
    file: str  # absolute
    line: int  # from 1
    column: int = 1
