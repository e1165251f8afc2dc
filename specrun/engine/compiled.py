"""Verdicts that come from the compiler alone: on a compile-only target, and behind the interpreter."""

from dataclasses import replace

from specrun.compare.raises import check_raises
from specrun.conditions.rules import applying, first_applying, rests_on_ir, unconfirmed
from specrun.engine import exceptions
from specrun.engine.judge import Judgement, judge_ir
from specrun.engine.run import Change, Run
from specrun.model.case import RaisesRule
from specrun.model.outcome import Outcome, Verdict
from specrun.model.signals import Unsupported
from specrun.subjects.spec.subject import SpecSubject

LAUNCHES_NOT_INTERPRETED = 1000


def compile_only(subject: SpecSubject) -> Outcome:
    run = subject.run(Change())
    rule = first_applying(subject.case.raises, subject.case, subject.context.target)
    if rule:
        outcome = exceptions.expected(subject, run, rule)
        if outcome.verdict is Verdict.PASSED:
            compiled = replace(outcome, verdict=Verdict.COMPILED)
            return _judged_by_ir(compiled, subject, run) if run.launches.ir else compiled
        if not run.error and rule.may_need_a_device:
            return _needs_a_device(rule)
    elif run.error:
        outcome = exceptions.unexpected(subject, run)
    else:
        return _judged_by_ir(Outcome(Verdict.COMPILED, unchecked=tuple(run.launches.unchecked)), subject, run)
    if run.error and not _is_compile_error(subject, run) and _may_be_for_want_of_a_run(subject, run):
        return Outcome(Verdict.SKIPPED, reason=f"the call needs a GPU or its results ({outcome.findings[0].message})")
    return outcome


def confirm(subject: SpecSubject, interpreted: Outcome | None) -> Outcome:
    """The compiler has the last word: the interpreter accepts kernels that it refuses, and raises other errors.

    `interpreted` is None where a compile error is expected, which makes interpreting pointless.
    """
    case = subject.case
    # No kernel runs here, so a call that waits for a result would never end.
    limit = None
    if interpreted and case.call:
        ran_to_its_end = interpreted.verdict is Verdict.PASSED and interpreted.launches
        limit = interpreted.launches + (0 if ran_to_its_end else LAUNCHES_NOT_INTERPRETED)
    run = subject.run(Change(), limit)
    rule = first_applying(case.raises, case, subject.context.target)
    if rule and (interpreted is None or _is_compile_error(subject, run)):
        return exceptions.expected(subject, run, rule)
    assert interpreted
    if _is_compile_error(subject, run):
        return exceptions.unexpected(subject, run)
    if run.error:
        interpreted = replace(interpreted, reason=_skip_reason(interpreted))
        if rule and not interpreted.launches:
            return interpreted
        return unconfirmed(interpreted, case, f"without a run, the call raised {type(run.error).__name__}")
    if interpreted.verdict is Verdict.FAILED and interpreted.reason:
        interpreted = replace(interpreted, verdict=Verdict.SKIPPED, findings=())
    if rule and rule.may_need_a_device and interpreted.findings == (check_raises(rule, ()),):
        return _needs_a_device(rule)
    if run.launches.uses_tf32:
        interpreted = replace(interpreted, unchecked=(*interpreted.unchecked, "TF32: a GPU rounds this dot's operands"))
    return _judged_by_ir(interpreted, subject, run)


def _judged_by_ir(outcome: Outcome, subject: SpecSubject, run: Run) -> Outcome:
    case, target = subject.case, subject.context.target
    rules = applying(case.ir, case, target)
    if not rules or outcome.verdict.is_failure:
        return outcome
    judgement = Judgement()
    for config in (None, *run.launches.configs):
        alone = run if config is None else subject.rerun(Change(config=config), run.launches.limit)
        judge_ir(subject, alone, judgement)
        if judgement.findings:
            return Outcome(Verdict.FAILED, tuple(exceptions.under_config(each, alone) for each in judgement.findings))
    if outcome.verdict is Verdict.PASSED and rests_on_ir(case, target) and judgement.left_unjudged(rules):
        return Outcome(Verdict.SKIPPED, reason=judgement.unchecked[0])
    return replace(outcome, unchecked=(*outcome.unchecked, *judgement.unchecked))


def _is_compile_error(subject: SpecSubject, run: Run) -> bool:
    return run.error is not None and subject.backend.is_compile_error(run.error)


def _may_be_for_want_of_a_run(subject: SpecSubject, run: Run) -> bool:
    """A call gets host tensors here, and whatever its kernels should have written is garbage."""
    if not subject.case.call or isinstance(run.error, Unsupported):
        return False
    source = " ".join(line for finding in exceptions.unexpected(subject, run).findings for line in finding.details)
    return run.launches.count > 0 or any(word in f"{run.error} {source}".lower() for word in ("cuda", "gpu", "driver"))


def _needs_a_device(rule: RaisesRule) -> Outcome:
    return Outcome(Verdict.SKIPPED, reason=f"only a GPU can show whether {rule.type or 'the exception'} is raised")


def _skip_reason(outcome: Outcome) -> str:
    return outcome.reason if outcome.verdict is Verdict.SKIPPED else ""
