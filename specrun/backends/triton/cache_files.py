"""Writes the files of Triton's cache, and keeps damaged ones from being read."""

import json
import os
import struct
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any


def put(manager: Any, data: Any, filename: str, binary: bool = True) -> str:
    """Triton makes and removes a folder for each file, which takes a tenth of a small kernel's time to compile."""
    path = os.path.join(manager.cache_dir, filename)
    draft = f"{path}.{uuid.uuid4().hex}.tmp"
    with open(draft, "wb" if isinstance(data, bytes) else "w") as file:
        file.write(data if isinstance(data, bytes) else str(data))
    os.replace(draft, path)
    return path


def whole_group(original: Callable[..., dict[str, str] | None], *args: Any) -> dict[str, str] | None:
    """A kernel of which a full disk or a crash has cut a file short counts as not cached, and so is compiled anew."""
    files = original(*args)
    return files if files and all(map(_is_whole, files.values())) else None


def _is_whole(path: str) -> bool:
    try:
        if path.endswith(".json"):
            return bool(json.loads(Path(path).read_bytes()))
        if not path.endswith((".cubin", ".hsaco")):
            return True
        with open(path, "rb") as elf:  # it ends in its tables of segments and of sections
            segments, sections, *sizes = struct.unpack("<32xQQ6xHHHH2x", elf.read(64))
        return bool(os.path.getsize(path) >= max(segments + sizes[0] * sizes[1], sections + sizes[2] * sizes[3]))
    except (OSError, ValueError, struct.error):
        return False
