"""Writes files that other processes may be reading, and that people may edit."""

import hashlib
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


def signed(text: str, remark: str) -> str:
    """With a last line, `remark` and a checksum, by which `is_unedited` knows the text again."""
    return f"{text}{remark}{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:12]}\n"


def is_unedited(text: str, remark: str) -> bool:
    return signed(text.rpartition(remark)[0], remark).rstrip() == text.rstrip()
