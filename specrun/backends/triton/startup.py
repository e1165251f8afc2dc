"""Triton's one-time costs, paid in a parent so that no child pays them again."""

import importlib

from triton.runtime import cache


def import_compiler() -> None:
    for module in ("compiling", "trace.compiled"):
        importlib.import_module(f"specrun.backends.triton.{module}")


def fingerprint() -> str:
    """Triton's hash of its own installation, which reads several hundred megabytes."""
    return str(cache.triton_key())


def adopt_fingerprint(known: str) -> None:
    """Takes the hash from a process that has the same Triton and had time to spare."""
    cache.triton_key = lambda: known
