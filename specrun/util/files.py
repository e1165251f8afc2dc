"""Writes files that other processes may be reading or writing."""

import os
from pathlib import Path


def write_whole(path: Path, text: str, errors: str = "strict") -> None:
    """A reader finds all of the text, or none of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        draft.write_bytes(text.encode(errors=errors))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
