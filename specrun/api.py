"""What hand-written tests use. Importing it loads neither torch nor pytest."""

import sys
import warnings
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
    max_mismatched_error: float | None = None,
    name: str = "actual",
) -> None:
    """Raise `AssertionError` unless `actual` agrees with `expected` as a spec's output must with its reference.

    `expected` is rounded to the dtype of `actual`. Integers are exact but for `atol`, and NaN and each infinity
    must match by position whatever the ratio. With no bound given, it follows the dtype and the values' size.
    A tuple or a mapping of tensors is compared part by part. A comparison that proves little warns `WeakCheck`.
    """
    __tracebackhide__ = True
    from specrun.compare.parts import compare_parts
    from specrun.compare.tolerance import Tolerance
    from specrun.report.text import describe_finding

    tolerance = Tolerance(rtol, atol, ulp, rms, exact, max_mismatched_ratio, max_mismatched_error)
    comparisons = list(compare_parts(name, actual, expected, tolerance))
    if findings := [each.finding for each in comparisons if each.finding]:
        raise AssertionError("\n".join(line for finding in findings for line in describe_finding(finding)))
    for comparison in comparisons:
        if comparison.weakness:
            warnings.warn(comparison.weakness, WeakCheck, stacklevel=2)


def main(args: Sequence[str] | None = None) -> NoReturn:
    """Run the calling file under pytest and exit with its status. `args` defaults to the command line's."""
    import pytest

    file = sys._getframe(1).f_globals.get("__file__")
    if file is None:
        raise RuntimeError("specrun.main() runs the file that calls it, and was not called from a file")
    raise SystemExit(pytest.main([file, *(sys.argv[1:] if args is None else args)]))
