"""What a process is doing, kept where another process can read it. Saying so costs no message."""

import mmap
import os
import struct
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager

_SIZE = 1024  # bytes of text
_TIME = struct.Struct("d")  # it follows the text
_steps: list[str] = []
_page: mmap.mmap | None = None
_seconds_off = 0.0


class Board:
    """The reader's end. The writer is given its `descriptor`."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._file.write(bytes(_SIZE + _TIME.size))
        self.descriptor = self._file.fileno()

    def read(self) -> str:
        try:
            return os.pread(self._file.fileno(), _SIZE, 0).partition(b"\0")[0].decode(errors="replace")
        except (OSError, ValueError):  # another thread has closed it
            return ""

    def clock_starts(self) -> float:
        """The monotonic time before which nothing counts towards a deadline."""
        return float(_TIME.unpack(os.pread(self.descriptor, _TIME.size, _SIZE))[0])

    def close(self) -> None:
        self._file.close()


def write_to(descriptor: int) -> None:
    global _page
    _page = mmap.mmap(descriptor, _SIZE + _TIME.size)
    os.close(descriptor)


@contextmanager
def doing(step: str) -> Iterator[None]:
    """Steps nest: "tuning matmul (config 3 of 36), compiling matmul"."""
    depth = len(_steps)
    _steps.append(step)
    _show()
    try:
        yield
    finally:
        del _steps[depth:]
        _show()


@contextmanager
def off_the_clock(most_seconds: float) -> Iterator[None]:
    """For work that is not the case's. Its deadline starts anew afterwards."""
    global _seconds_off
    began = time.monotonic()
    _start_clock(began + most_seconds)
    try:
        yield
    finally:
        _seconds_off += time.monotonic() - began
        _start_clock(time.monotonic())


def on_the_clock() -> float:
    """A monotonic time in seconds, which stands still while work is `off_the_clock`."""
    return time.monotonic() - _seconds_off


def _start_clock(at: float) -> None:
    if _page is not None:
        _TIME.pack_into(_page, _SIZE, at)


def _show() -> None:
    if _page is not None:
        text = ", ".join(_steps).encode(errors="replace")[: _SIZE - 1] + b"\0"
        _page[: len(text)] = text
