"""Writes files that other processes may be reading or writing."""

import os
from pathlib import Path


def write_whole(path: Path, text: str) -> None:
    """A reader finds all of the text, or none of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{os.getpid()}.tmp")
    draft.write_bytes(text.encode())
    draft.replace(path)
