"""Makes up for the checks that a slow case had no time for, so that neither size nor a busy machine switches one off.

The interpreter takes milliseconds for each program, so there the case is run once more at a smaller size. A size counts
as valid if the case passes at it without probes. Where there is none, and on a GPU, the case gets more time instead.
"""

from collections.abc import Callable
from dataclasses import replace

from specrun.conditions.domain import Domain, Point, describe_sizes, moved
from specrun.conditions.rules import applying, first_applying
from specrun.model.case import Case, Resize, Resized
from specrun.model.checks import Level
from specrun.model.notes import RUN, Advice, NotChecked, distinct
from specrun.model.outcome import Outcome, Verdict
from specrun.model.signals import SpecError
from specrun.model.sizes import Sizes
from specrun.model.target import Mode, Target
from specrun.search.neighbours import listed_sizes
from specrun.search.steps import is_tuning
from specrun.util.python import free_names

LONGER = 20  # times the entry's `timeout`
CUT, SMALLEST = 8, 4  # each step divides one size, down to this
ROUNDS = 2
QUICK_ENOUGH = 1 / 60  # of the `timeout`, for a case without its probes

RunCase = Callable[[Case], Outcome]


def lacked_time(outcome: Outcome) -> bool:
    return outcome.verdict is Verdict.PASSED and any(each.code == "no-time" for each in outcome.unchecked)


def made_up_for(case: Case, resize: Resize | None, first: Outcome, target: Target, run: RunCase) -> Outcome:
    if not lacked_time(first):
        return first
    if resize and target.mode is Mode.INTERPRETER and (smaller := _smaller(case, resize, target, run)):
        sizes, resized = smaller
        second = run(resized.case)
        if second.verdict is Verdict.PASSED and not lacked_time(second):
            text = "probes at the listed size, which is too slow in the interpreter; a smaller one had them"
            gaps = (*(each for each in first.unchecked if each.code != "no-time"), *second.unchecked)
            unchecked = distinct((*gaps, NotChecked("smaller-size", text, check=RUN)))
            return replace(first, unchecked=unchecked).with_costs_of(second)
        if second.verdict is Verdict.FAILED and (change := second.findings[0].change) and change.probe:
            return failed_at(second, sizes, resized, "as the listed size is too slow to probe").with_costs_of(first)
    return run(replace(case, timeout=LONGER * case.timeout)).with_costs_of(first)


def _smaller(case: Case, resize: Resize, target: Target, run: RunCase) -> tuple[Sizes, Resized] | None:
    """Cuts one size after another, until the case is quick."""
    in_shapes = {name for tensor in case.tensors for name in free_names(tensor.shape.text)}
    ranges = case.vary or [each for each in listed_sizes(case) if each.axis in in_shapes and not is_tuning(each.axis)]
    domain, found = Domain(ranges, {**target.names, **case.axes}), None
    point: Point = domain.listed
    for index in [*range(len(ranges))] * ROUNDS:
        cut = domain.nearest(moved(point, index, max(point[index] // CUT, SMALLEST)), index, upwards=True)
        if not cut or 2 * cut[index] > point[index]:
            continue
        resized = _judged_alike(case, resize, domain.sizes(cut), target)
        if resized and (plain := run(replace(resized.case, level=Level.BASIC))).verdict is Verdict.PASSED:
            point, found = cut, (domain.sizes(cut), resized)
            if plain.seconds < QUICK_ENOUGH * case.timeout:
                break
    return found


def _judged_alike(case: Case, resize: Resize, sizes: Sizes, target: Target) -> Resized | None:
    """None if the spec has other rules for that size, or is faulty there."""
    try:
        resized = resize(sizes)
    except SpecError:
        return None
    small = resized.case
    waived = [{name for rule in applying(each.waive, each, target) for name in rule.checks} for each in (case, small)]
    if waived[0] != waived[1] or first_applying((*small.skip, *small.raises, *small.xfail), small, target):
        return None
    return resized


def failed_at(outcome: Outcome, sizes: Sizes, resized: Resized, why: str, *hints: Advice) -> Outcome:
    """A failure at sizes that the spec does not list, with why they were tried and how to list them."""
    first, *rest = outcome.findings
    message = f"{first.message}; at {describe_sizes(sizes)}, {why}"
    listing = Advice("list-sizes", f"to make it an ordinary case, add to the entry's axes: {resized.listing}")
    first = replace(first, message=message, hints=(*first.hints, listing, *hints))
    return replace(outcome, findings=(first, *rest), sizes=sizes)
