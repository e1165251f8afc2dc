"""Lets a feature see each Triton launch of a test suite.

Triton is not imported for it: a suite may set TRITON_INTERPRET first, or never need Triton at all.
"""

import importlib.util
import sys
from collections.abc import Callable
from contextlib import ExitStack
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from specrun.backends.triton.intercepting import Listener

_LISTENERS = pytest.StashKey[list["Listener"]]()


def listen(config: pytest.Config, listener: "Listener") -> None:
    """Until pytest ends. Under xdist, call it in the workers."""
    if _LISTENERS not in config.stash:
        config.stash[_LISTENERS] = []

        def begin(undo: ExitStack) -> None:
            from specrun.backends.triton.intercepting import intercepting

            undo.enter_context(intercepting(config.stash[_LISTENERS]))

        once_imported(config, "triton", begin)
    config.stash[_LISTENERS].append(listener)


def once_imported(config: pytest.Config, package: str, begin: Callable[[ExitStack], None]) -> None:
    """What `begin` puts on the stack is undone when pytest ends."""
    undo = ExitStack()
    config.add_cleanup(undo.close)
    if package in sys.modules:
        begin(undo)
    else:
        sys.meta_path.insert(0, finder := _Finder(package, lambda: begin(undo)))
        undo.callback(sys.meta_path.remove, finder)


class _Finder:
    def __init__(self, package: str, then: Callable[[], None]) -> None:
        self._package, self._then = package, then
        self._is_idle = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != self._package or self._is_idle:
            return None
        self._is_idle = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_idle = False
        if spec is None or spec.origin is None:
            return spec
        loader: Any = spec.loader
        original = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            del loader.exec_module
            original(module)
            self._is_idle = True
            self._then()

        loader.exec_module = exec_module
        return spec
