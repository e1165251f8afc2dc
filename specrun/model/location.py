"""A place in a file."""

import os
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple


class Location(NamedTuple):
    file: str  # absolute
    line: int  # from 1
    column: int = 1


def display_path(file: str | Path) -> str:
    """Relative to the working directory when below it."""
    try:
        return _relative(str(file), os.getcwd())
    except OSError:
        return str(file)


@lru_cache(maxsize=256)  # a call names a place for each tensor that it allocates
def _relative(file: str, folder: str) -> str:
    return str(Path(file).relative_to(folder)) if Path(file).is_relative_to(folder) else file


def place(at: Location) -> str:
    return f"{display_path(at.file)}:{at.line}"
