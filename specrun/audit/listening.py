"""Lets a feature see each Triton launch of a program.

Triton is not imported for it: a program may set TRITON_INTERPRET first, or never need Triton at all.
"""

import importlib.util
import sys
from collections.abc import Callable
from contextlib import ExitStack
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from specrun.backends.launch import Observer

_INDUCTOR = "torch._inductor.runtime.triton_heuristics"


def listen(undo: ExitStack, observer: "Observer") -> None:
    """Until `undo` is closed."""

    def begin() -> None:
        # Now, so that the hooks are hidden from `torch.compile`. And first, since its import begins another part of
        # an audit, which must not find a module of specrun's half imported.
        importlib.import_module("torch")
        from specrun.backends.triton import hooks
        from specrun.backends.triton.intercepting import intercepting

        undo.enter_context(intercepting(observer))
        once_imported(undo, _INDUCTOR, hooks.refresh)

    once_imported(undo, "triton", begin)


def once_imported(undo: ExitStack, package: str, begin: Callable[[], None]) -> None:
    if package in sys.modules:
        begin()
    else:
        sys.meta_path.insert(0, finder := _Finder(package, begin))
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
            vars(loader).pop("exec_module", None)  # another finder of this kind may have been first
            original(module)
            self._is_idle = True
            self._then()

        loader.exec_module = exec_module
        return spec
