"""Settings of the whole process that a case can switch, and that must not reach the next case."""

import builtins
import importlib
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

UNSET: Any = object()


class Switches(NamedTuple):
    read: Callable[[], dict[Any, Any]]
    write: Callable[[Any, Any], object]  # a key, and its value or UNSET


def _write_variable(name: bytes, value: bytes) -> None:
    if value is UNSET:
        os.environb.pop(name, None)
    else:
        os.environb[name] = value


# Copying `os.environ` itself would decode every variable, which takes fifty times as long.
KNOWN = [Switches(lambda: dict(vars(os.environ)["_data"]), _write_variable)]

_NO_SWITCHERS = sys.stdlib_module_names | {"torch", "triton", "numpy", "specrun", ""}
_switched_by: dict[str, dict[tuple[Switches, Any], Any]] = defaultdict(dict)  # by the import of each package
_imported_by_case: set[str] = set()
_being_imported: list[str] = []


@contextmanager
def kept() -> Iterator[None]:
    before = {switches: switches.read() for switches in KNOWN}
    try:
        yield
    finally:
        for switches, values in before.items():
            for key in _changed(values, switches.read()):
                switches.write(key, values.get(key, UNSET))


@contextmanager
def kept_around_case() -> Iterator[None]:
    """A library that sets an allocator at import does so once in a process, but each case that imports it needs it."""
    original = builtins.__import__
    if isinstance(original, partial) and original.func is _import:  # a caller has done it
        yield
        return
    importlib.import_module("specrun.backends.triton.settings")  # not sooner: Triton must first learn its target
    _imported_by_case.clear()
    builtins.__import__ = partial(_import, original)
    try:
        with kept():
            yield
    finally:
        builtins.__import__ = original


def _import(
    original: Any, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> Any:
    package = (globals.get("__package__") or "" if level else name).partition(".")[0]
    if package in _NO_SWITCHERS or package in _being_imported:
        return original(name, globals, locals, fromlist, level)
    if not level and name in sys.modules and set(fromlist or ()) <= set(getattr(sys.modules[name], "__dict__", ())):
        _switch_again(package)  # nothing will run, so nothing need be watched
        _tell_the_importers(package)
        return original(name, globals, locals, fromlist, level)
    with importing(package):
        return original(name, globals, locals, fromlist, level)


def _switch_again(package: str) -> None:
    if package not in _imported_by_case:
        _imported_by_case.add(package)
        for (switches, key), value in _switched_by[package].items():
            switches.write(key, value)


def _tell_the_importers(package: str) -> None:
    """What its import switches, so does that of each package which is importing it."""
    for outer in _being_imported:
        _switched_by[outer].update(_switched_by[package])


@contextmanager
def importing(package: str) -> Iterator[None]:
    switched = _switched_by[package]
    _switch_again(package)
    before = {switches: switches.read() for switches in KNOWN}
    _being_imported.append(package)
    try:
        yield
    finally:
        _being_imported.remove(package)
        for switches, values in before.items():
            now = switches.read()
            switched.update({(switches, key): now.get(key, UNSET) for key in _changed(values, now)})
        _tell_the_importers(package)


def _changed(before: dict[Any, Any], now: dict[Any, Any]) -> list[Any]:
    if before == now:
        return []
    return [key for key in before | now if before.get(key, UNSET) != now.get(key, UNSET)]
