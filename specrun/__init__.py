"""A declarative test runner for Triton GPU kernels. The names in `__all__` are the whole public API.

PYTEST_DONT_REWRITE: an audit imports this package before pytest starts, which pytest would otherwise warn of.
"""

from specrun.api import WeakCheck, assert_close, check, grade, main

__all__ = ["WeakCheck", "assert_close", "check", "grade", "main"]
