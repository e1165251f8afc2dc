"""Triton's one-time costs, paid in a parent so that no child pays them again."""

import importlib
from collections.abc import Callable
from contextlib import ExitStack

from triton.runtime import cache

from specrun.backends.triton import hooks, self_test

_for_life = ExitStack()
_adopted = ""


def import_compiler() -> None:
    for module in ("compiling", "trace.compiled", "autotune", "cache_key", "cache_files", "sources", "unloading"):
        importlib.import_module(f"specrun.backends.triton.{module}")
    self_test.installation()
    self_test.own_files()


def fingerprint() -> str:
    """Triton's hash of its own installation, which reads several hundred megabytes."""
    return str(cache.triton_key())


def adopt_fingerprint(known: str) -> None:
    """Takes the hash from a process that has the same Triton and had time to spare."""
    global _adopted
    _adopted = known
    _for_life.enter_context(hooks.active(hooks.SERVER))


def adopted_fingerprint(original: Callable[[], str]) -> str:
    return _adopted
