"""A function's outcome as Python has it: an exception, or warnings and lines of the log."""

import logging
import sys
import warnings
from dataclasses import replace
from unittest import SkipTest

from specrun.model.case import Case
from specrun.model.notes import Advice, SubjectKind
from specrun.model.outcome import CaughtWarning, Outcome, Verdict
from specrun.report.advice import sentences
from specrun.report.text import describe_failure, describe_finding

_KIND = SubjectKind.FUNCTION
_SPOILT = "the GPU takes no more work from this process"


def exception_for(case: Case, outcome: Outcome) -> Exception | None:
    """Only a fault of the function is an `AssertionError`. pytest and unittest both take `SkipTest` for a skip."""
    if outcome.verdict is Verdict.SKIPPED:
        return SkipTest(f"{case.entry} was not checked: {outcome.reason}")
    if outcome.verdict is Verdict.ERROR:
        return RuntimeError("\n".join(line for each in outcome.findings for line in describe_finding(each, _KIND)))
    if not outcome.verdict.is_failure:
        return None
    first, *rest = outcome.findings
    hints = (
        [Advice("interpreter-limit", f"this may be no fault of the kernel: {outcome.reason}")] if outcome.reason else []
    )
    hints += [Advice("restart", f"{_SPOILT}; start Python again")] if outcome.spoils_process else []
    hinted = replace(outcome, findings=(replace(first, hints=(*first.hints, *hints)), *rest))
    return AssertionError(describe_failure(case, hinted, None, _KIND))


def warn_of(case: Case, outcome: Outcome, weak: type[Warning]) -> None:
    """Without a registry, so that each of many checks from one line is heard."""
    for weakness in sentences(outcome.weaknesses, _KIND):
        warnings.warn_explicit(f"{case.entry}: {weakness}", weak, case.at.file, case.at.line)
    if outcome.spoils_process:
        message = f"a device-side assert refused the input of a probe, and {_SPOILT}; name that input in `fixed`"
        warnings.warn_explicit(message, RuntimeWarning, case.at.file, case.at.line)
    if outcome.explored:
        figures = {"explored": list(outcome.explored)}
        logging.getLogger("specrun").warning("specrun: explored %s: %s", case.entry, outcome.explored, extra=figures)
    if outcome.verdict is Verdict.PASSED:
        for gap in sentences(outcome.unchecked, _KIND):
            # No warning, which a filter could make a failure. Under pytest the summary lists these.
            logging.getLogger("specrun").warning("specrun: not checked in %s: %s", case.entry, gap, extra={"gap": gap})
    for warning in outcome.warnings:
        warn_again(warning)


def warn_again(warning: CaughtWarning) -> None:
    """Under its own class if this process has it loaded, else under the nearest base that it has."""
    for position, path in enumerate(warning.category):
        module, _, name = path.partition(":")
        category = getattr(sys.modules.get(module), name, None)
        if isinstance(category, type) and issubclass(category, Warning):
            prefix = f"{warning.category[0].partition(':')[2]}: " if position else ""
            warnings.warn_explicit(prefix + warning.message, category, warning.file, warning.line)
            return
