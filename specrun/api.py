"""What hand-written tests use. Importing it loads neither torch nor pytest."""

import os
import sys
import warnings
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from specrun.grading.grades import Grade
    from specrun.model.outcome import Outcome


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
    from specrun.model.notes import SubjectKind
    from specrun.report.advice import with_advice
    from specrun.report.text import describe_finding

    tolerance = Tolerance(rtol, atol, ulp, rms, exact, max_mismatched_ratio, max_mismatched_error)
    comparisons = list(compare_parts(name, actual, expected, tolerance))
    if findings := [each.finding for each in comparisons if each.finding]:
        lines = (line for finding in findings for line in describe_finding(finding, SubjectKind.FUNCTION))
        raise AssertionError("\n".join(lines))
    for comparison in comparisons:
        if comparison.weakness:
            warnings.warn(with_advice(comparison.weakness, SubjectKind.FUNCTION), WeakCheck, stacklevel=2)


def check(
    function: Callable[..., Any],
    reference: Callable[..., Any],
    *inputs: Any,
    level: str = "standard",
    fixed: str | Collection[str] = (),
    waive: str | Collection[str] = (),
    upcast: bool = True,
    guard_allocations: bool = True,
    timeout: float | None = 300.0,
    explore: bool | float = False,
    **tolerance: float | bool | None,
) -> "Outcome":
    """Check `function(*inputs)` against `reference(*inputs)`, as a spec with a `call` is checked.

    Both get copies of the inputs, the reference in 64 bits unless `upcast` is false. Inputs that require grad have
    their gradients compared, and those that the reference updates in place are outputs. Probes try other values in
    each input whose name is not in `fixed`, unless it looks like a mask or like indices. `waive` names checks to
    leave out, `timeout` is in seconds, and `tolerance` takes the keywords of `assert_close`. With `explore`, other
    sizes, arguments, dtypes, layouts and values are searched for one that fails; a number gives that so many seconds.

    Tensors on a GPU are checked there, and tensors on the host in Triton's interpreter. A failure raises
    `AssertionError`, with the outcome as its attribute `outcome`. A pass that proves little warns `WeakCheck`, and
    what the interpreter cannot run raises `unittest.SkipTest`.
    """
    __tracebackhide__ = True
    from specrun.engine.exceptions import lacks_memory
    from specrun.model.location import Location
    from specrun.model.signals import OwnFailure, SpecError
    from specrun.pool.in_caller import function_outcome
    from specrun.report.raising import exception_for, warn_of
    from specrun.search.overtime import LONGER, lacked_time
    from specrun.subjects.function.job import job_of

    caller = sys._getframe(1)
    at = Location(caller.f_code.co_filename, caller.f_lineno)
    job = job_of(function, reference, inputs, at, level, fixed, waive, upcast, guard_allocations, timeout, tolerance)
    if not isinstance(explore, int | float) or not explore >= 0:
        raise ValueError(f"explore must be true, false or a number of seconds; got {explore!r}")
    causes: list[BaseException | None] = [None]

    def keep_cause(error: BaseException) -> None:
        """An error's frames keep tensors alive, so only what is to be shown is kept."""
        if isinstance(error, SpecError | OwnFailure) and not lacks_memory(error):
            causes[0] = error.__cause__

    outcome = function_outcome(job, keep_cause)
    if lacked_time(outcome):
        outcome = function_outcome(replace(job, timeout=LONGER * job.timeout), keep_cause)
    if explore:
        from specrun.tools.explore.functions import explored

        job, outcome = explored(job, outcome, None if explore is True else explore, keep_cause)
    if exception := exception_for(job.outline(), outcome):
        vars(exception)["outcome"] = outcome
        raise exception from causes[0] if isinstance(exception, RuntimeError) else None
    warn_of(job.outline(), outcome, WeakCheck)
    return outcome


def grade(
    problem: str | os.PathLike[str],
    sources: Iterable[str | os.PathLike[str]],
    *,
    level: str = "standard",
    target: str = "auto",
    seed: int = 0,
    timeout: float | None = None,
    torch_share: float = 0.5,
    explore: bool | float = False,
) -> "list[Grade]":
    """Judge solutions of one problem as `specrun grade` does, and give a grade for each, in their order.

    `problem` is the path of a spec, or of a file in KernelBench's format. A source is a candidate's code as a string,
    or its file as a `Path`. The processes that candidates are forked from, and the problem's answers, are kept for
    the next call. A problem that is broken raises `ValueError`; nothing that a candidate does raises.
    """
    from specrun.grading.kept_warm import graded

    return graded(problem, sources, level, target, seed, timeout, torch_share, explore)


def main(args: Sequence[str] | None = None) -> NoReturn:
    """Run the calling file under pytest and exit with its status. `args` defaults to the command line's."""
    import pytest

    file = sys._getframe(1).f_globals.get("__file__")
    if file is None:
        raise RuntimeError("specrun.main() runs the file that calls it, and was not called from a file")
    raise SystemExit(pytest.main([file, *(sys.argv[1:] if args is None else args)]))
