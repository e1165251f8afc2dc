"""Which kernels some code launches, so that a reference can be told from the code under test."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

_recordings: list[set[str]] = []  # global, because backward passes run in other threads


@contextmanager
def recording() -> Iterator[set[str]]:
    _recordings.append(launched := set[str]())
    try:
        yield launched
    finally:
        _recordings.pop()


def note(kernel: Any, args: Sequence[object], kwargs: Mapping[str, object]) -> None:
    """Dtypes are left out, since a reference gets wider ones."""
    if _recordings:
        arguments = (*args, *kwargs.values())
        forms = [each if isinstance(each, int | float | str) else getattr(each, "shape", None) for each in arguments]
        _recordings[-1].add(f"{kernel.fn.__qualname__}{forms}")
