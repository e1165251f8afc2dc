"""A declarative test runner for Triton GPU kernels. The names in `__all__` are the whole public API."""

from specrun.api import WeakCheck, assert_close, check, main

__all__ = ["WeakCheck", "assert_close", "check", "main"]
