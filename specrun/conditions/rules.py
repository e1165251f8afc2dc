"""Which of a case's rules apply on a target, and what `skip` and `xfail` make of an outcome."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import TypeVar

from specrun.conditions.language import ConditionError, holds
from specrun.model.case import Case, CaseRule, ReasonRule
from specrun.model.checks import CHECKS, Level
from specrun.model.notes import COMPILE, Advice, NotChecked
from specrun.model.outcome import Finding, Kind, Outcome, Verdict
from specrun.model.signals import SpecError
from specrun.model.target import Target

R = TypeVar("R", bound=CaseRule)


def applying(rules: Iterable[R], case: Case, target: Target) -> list[R]:
    return [rule for rule in rules if _applies(rule, case, target)]


def first_applying(rules: Iterable[R], case: Case, target: Target) -> R | None:
    return next((rule for rule in rules if _applies(rule, case, target)), None)


def _applies(rule: CaseRule, case: Case, target: Target) -> bool:
    try:
        return rule.when is None or holds(rule.when, {**target.names, **case.axes})
    except ConditionError as error:
        raise SpecError(f"when: {error}", rule.at) from None


def waivers(case: Case, target: Target, level: Level) -> dict[str, str]:
    """Of the checks that this level would make, each that is waived, with the reason."""
    made = {check.name for check in CHECKS if level.includes(check.level)}
    return {name: rule.reason for rule in applying(case.waive, case, target) for name in rule.checks if name in made}


def outcome_by_skip(case: Case, target: Target) -> Outcome | None:
    """The outcome of a case that a rule keeps from running: a skip, or a faulty `when` in what plans the run."""
    try:
        if not (rule := first_applying(case.skip, case, target)):
            first_applying(case.raises, case, target)
            applying((*case.ir, *case.resources, *case.waive), case, target)
    except SpecError as error:
        return Outcome(Verdict.ERROR, (error.finding,), target=target)
    return Outcome(Verdict.SKIPPED, reason=rule.reason, target=target) if rule else None


def rests_on_ir(case: Case, target: Target) -> bool:
    """Whether `ir` is the only check here, so that the case must not pass where `ir` cannot be judged."""
    return bool(case.ir) and not (_judges_the_run(case, target) or applying(case.resources, case, target))


def rests_on_resources(case: Case, target: Target) -> bool:
    """Likewise for `resources`."""
    return bool(case.resources) and not (_judges_the_run(case, target) or applying(case.ir, case, target))


def _judges_the_run(case: Case, target: Target) -> bool:
    return bool(case.expect or case.asserts or first_applying(case.raises, case, target))


def needing_a_binary(case: Case, target: Target) -> list[str]:
    """The keys of the rules that apply, and that only the whole compiler can judge."""
    return [key for key, rules in (("ir", case.ir), ("resources", case.resources)) if applying(rules, case, target)]


def unconfirmed(interpreted: Outcome, case: Case, why: str) -> Outcome:
    """The interpreter's outcome, where the compiler could not give its word. Some rules need that word too."""
    assert interpreted.target
    keys = " and ".join(f"`{key}`" for key in needing_a_binary(case, interpreted.target))
    if keys and not _judges_the_run(case, interpreted.target) and interpreted.verdict is Verdict.PASSED:
        return replace(interpreted, verdict=Verdict.SKIPPED, reason=f"only a GPU can judge its {keys}: {why}")
    what = f"{keys}, and that the kernels compile" if keys else "that the kernels compile"
    gap = NotChecked("not-compiled", f"{what}: {why}", check=COMPILE)
    return replace(interpreted, unchecked=(*interpreted.unchecked, gap))


def with_xfail(outcome: Outcome, case: Case, target: Target) -> Outcome:
    """An xfail covers faults of the code under test. It never covers `error`, and `compiled` proves nothing to it."""
    if outcome.verdict in (Verdict.ERROR, Verdict.SKIPPED, Verdict.COMPILED):
        return outcome
    try:
        rules = applying(case.xfail, case, target)
    except SpecError as error:
        return replace(outcome, verdict=Verdict.ERROR, findings=(error.finding,))
    if not rules:
        return outcome
    if outcome.verdict.is_failure:
        return _as_expected_failure(outcome, rules)
    rule = rules[0]
    if not rule.strict:
        return outcome
    finding = Finding(
        Kind.UNEXPECTED_PASS,
        f"passed, but is expected to fail: {rule.reason}",
        at=rule.at,
        hints=(Advice("remove-xfail", "remove the xfail, narrow its `when`, or give it `strict: false`"),),
    )
    return replace(outcome, verdict=Verdict.FAILED, findings=(finding,))


def covering(xfails: Iterable[ReasonRule], outcome: Outcome) -> ReasonRule | None:
    """The first rule whose `match`, if it has one, is in the first line of a finding."""
    messages = [finding.message for finding in outcome.findings]
    fitting = (rule for rule in xfails if not rule.match or any(re.search(rule.match, each) for each in messages))
    return next(fitting, None)


def _as_expected_failure(outcome: Outcome, rules: list[ReasonRule]) -> Outcome:
    if rule := covering(rules, outcome):
        return replace(outcome, verdict=Verdict.XFAILED, reason=rule.reason)
    first, *rest = outcome.findings
    hint = f"an xfail expects another failure, which matches '{rules[0].match}': {rules[0].reason}"
    return replace(outcome, findings=(replace(first, hints=(Advice("other-xfail", hint), *first.hints)), *rest))
