"""What hand-written tests use. Importing it loads neither torch nor pytest."""

import sys
from collections.abc import Sequence
from typing import NoReturn


class WeakCheck(UserWarning):
    """A case passed, but proves little."""

    __module__ = "specrun"


def assert_close(
    actual: object,
    expected: object,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    ulp: float | None = None,
    rms: float | None = None,
    exact: bool = False,
    max_mismatched_ratio: float = 0.0,
    name: str = "actual",
) -> None:
    """Raise `AssertionError` unless `actual` agrees with `expected` as a spec's output must with its reference.

    `expected` is rounded to the dtype of `actual`. Integers and booleans are exact, and NaN and each infinity
    must match by position whatever the ratio. With no bound given, it follows the dtype and the values' size.
    """
    __tracebackhide__ = True
    from specrun.compare.tolerance import Tolerance
    from specrun.compare.values import compare
    from specrun.report.text import describe_finding
    from specrun.tensors.convert import as_tensor

    tolerance = Tolerance(rtol, atol, ulp, rms, exact, max_mismatched_ratio)
    comparison = compare(name, as_tensor(actual), as_tensor(expected), tolerance)
    if comparison.finding:
        raise AssertionError("\n".join(describe_finding(comparison.finding)))


def main(args: Sequence[str] | None = None) -> NoReturn:
    """Run the calling file under pytest and exit with its status. `args` defaults to the command line's."""
    import pytest

    file = sys._getframe(1).f_globals.get("__file__")
    if file is None:
        raise RuntimeError("specrun.main() runs the file that calls it, and was not called from a file")
    raise SystemExit(pytest.main([file, *(sys.argv[1:] if args is None else args)]))
