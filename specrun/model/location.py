"""A place in a file."""

from pathlib import Path
from typing import NamedTuple


class Location(NamedTuple):
    file: str  # absolute
    line: int  # from 1
    column: int = 1


def display_path(file: str | Path) -> str:
    """Relative to the working directory when below it."""
    try:
        return str(Path(file).relative_to(Path.cwd()))
    except (ValueError, OSError):
        return str(file)


def place(at: Location) -> str:
    return f"{display_path(at.file)}:{at.line}"
