"""Reads what a case prints. It works on file descriptors, which is where a GPU's printf goes."""

import ctypes
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

LIMIT = 2**24  # bytes kept of each stream
_libc = ctypes.CDLL(None)


class Printed(NamedTuple):
    stdout: str = ""
    stderr: str = ""


class Capture:
    """Over the two files that stand behind stdout and stderr; with no files, it sees nothing."""

    def __init__(self, descriptors: tuple[int, ...] = ()) -> None:
        self.descriptors = descriptors

    @classmethod
    def on_new_files(cls) -> "Capture":
        return cls((_appending_file(), _appending_file()))

    def mark(self) -> tuple[int, ...]:
        _flush()
        return tuple(os.fstat(descriptor).st_size for descriptor in self.descriptors)

    def since(self, mark: tuple[int, ...] = (0, 0)) -> Printed:
        spans = zip(self.descriptors, mark, self.mark(), strict=False)
        return Printed(*(_read(descriptor, start, end) for descriptor, start, end in spans))

    def forget_since(self, mark: tuple[int, ...] = (0, 0)) -> None:
        for descriptor, size, now in zip(self.descriptors, mark, self.mark(), strict=False):
            if now > size:
                os.ftruncate(descriptor, size)

    def close(self) -> None:
        """From then on it sees nothing. Another thread may still ask, when the numbers are those of other files."""
        descriptors, self.descriptors = self.descriptors, ()
        for descriptor in descriptors:
            os.close(descriptor)

    @contextmanager
    def redirected(self) -> Iterator[None]:
        """For a process that has other uses for its streams."""
        _flush()
        saved, streams = [os.dup(1), os.dup(2)], (sys.stdout, sys.stderr)
        self.redirect()
        try:
            yield
        finally:
            _flush()
            sys.stdout, sys.stderr = streams
            for number, descriptor in enumerate(saved, 1):
                os.dup2(descriptor, number)
                os.close(descriptor)

    def redirect(self) -> None:
        for number, descriptor in enumerate(self.descriptors, 1):
            os.dup2(descriptor, number)
        # Line by line, so that a crash loses nothing that was printed before it.
        sys.stdout, sys.stderr = (
            open(number, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False)  # noqa: SIM115
            for number in (1, 2)
        )


def _appending_file() -> int:
    descriptor, path = tempfile.mkstemp(prefix="specrun-")
    os.close(descriptor)
    try:
        return os.open(path, os.O_RDWR | os.O_APPEND)
    finally:
        os.unlink(path)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(ValueError, OSError):
            stream.flush()
    _libc.fflush(None)


def _read(descriptor: int, start: int, end: int) -> str:
    if end <= start:
        return ""
    text = os.pread(descriptor, min(end - start, LIMIT), start).decode(errors="replace")
    return text if end - start <= LIMIT else f"{text}\n[{end - start - LIMIT} more bytes were printed]\n"
