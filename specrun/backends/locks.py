"""Keeps two processes from doing the same slow thing at once."""

import fcntl
import os
import time
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache

_waited = 0.0


@cache
def _descriptor(path: str) -> int:
    return os.open(path, os.O_RDWR | os.O_CREAT, 0o666)


def open_anew() -> None:
    """For a fork that has let go of its parent's files."""
    _descriptor.cache_clear()


def waited_since_last_asked() -> float:
    """In seconds."""
    global _waited
    waited, _waited = _waited, 0.0
    return waited


def exclusively(path: str | None, key: str) -> AbstractContextManager[bool]:
    """Waits for whoever else holds the key."""
    return _locked(path, key, fcntl.LOCK_EX)


def if_first(path: str | None, key: str) -> AbstractContextManager[bool]:
    """Gives False at once if someone else holds the key."""
    return _locked(path, key, fcntl.LOCK_EX | fcntl.LOCK_NB)


def is_held(path: str | None, key: str) -> bool:
    """By another process. Never ask of a key that this one holds: asking would give it up."""
    with if_first(path, key) as is_free:
        return path is not None and not is_free


@contextmanager
def _locked(path: str | None, key: str, how: int) -> Iterator[bool]:
    """Locks one byte of the file, and the lock dies with its process. It only saves time, so it may fail."""
    global _waited
    offset, started = zlib.crc32(key.encode()), time.perf_counter()
    try:
        fcntl.lockf(descriptor := _descriptor(path or ""), how, 1, offset)
    except OSError:
        descriptor = None
    _waited += time.perf_counter() - started
    try:
        yield descriptor is not None
    finally:
        if descriptor is not None:
            fcntl.lockf(descriptor, fcntl.LOCK_UN, 1, offset)
