"""Verdicts that come from the compiler alone: on a compile-only target, and behind the interpreter."""

from dataclasses import replace

from specrun.compare.raises import check_raises
from specrun.conditions.rules import unconfirmed
from specrun.engine import exceptions
from specrun.engine.check import Decided, Judgement, checks_for, judge, notes_of
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.engine.verdict import why_ir_is_unjudged
from specrun.model.case import Case, RaisesRule
from specrun.model.change import Change
from specrun.model.checks import Need, Stage
from specrun.model.outcome import OWN_FAILURE, Kind, Outcome, Verdict
from specrun.model.signals import Unsupported
from specrun.util.tracebacks import frame_lines, users_frames

LAUNCHES_NOT_INTERPRETED = 1000


def compile_only(subject: Subject) -> Outcome:
    run = subject.run(Change())
    if rule := subject.raises:
        outcome = exceptions.expected(subject, run)
        if outcome.verdict is Verdict.PASSED:
            return _judged_by_ir(replace(outcome, verdict=Verdict.COMPILED), subject, run)
        if not run.error and rule.may_need_a_device:
            return _needs_a_device(rule)
    elif run.error:
        outcome = exceptions.unexpected(subject, run)
    else:
        return _judged_by_binaries(Outcome(Verdict.COMPILED, unchecked=tuple(run.launches.unchecked)), subject, run)
    is_about_the_error = run.error and not all(finding.kind is Kind.IR for finding in outcome.findings)
    if is_about_the_error and not _is_compile_error(subject, run) and _may_be_for_want_of_a_run(subject, run):
        return Outcome(Verdict.SKIPPED, reason=f"the call needs a GPU or its results ({outcome.findings[0].message})")
    return outcome


def confirm(subject: Subject, case: Case, interpreted: Outcome | None) -> Outcome:
    """The compiler has the last word: the interpreter accepts kernels that it refuses, and raises other errors.

    `interpreted` is None where a compile error is expected, which makes interpreting pointless.
    """
    # No kernel runs here, so a call that waits for a result would never end.
    limit = None
    if interpreted and subject.is_call:
        ran_to_its_end = interpreted.verdict is Verdict.PASSED and interpreted.launches
        limit = interpreted.launches + (0 if ran_to_its_end else LAUNCHES_NOT_INTERPRETED)
    run, rule = subject.run(Change(), limit), subject.raises
    if rule and (interpreted is None or _is_compile_error(subject, run)):
        return exceptions.expected(subject, run)
    assert interpreted
    if _is_compile_error(subject, run):
        return exceptions.unexpected(subject, run)
    if run.error:
        interpreted = replace(interpreted, reason=interpreted.reason if interpreted.verdict is Verdict.SKIPPED else "")
        if rule and not interpreted.launches:
            return interpreted
        return unconfirmed(interpreted, case, f"without a run, the call raised {type(run.error).__name__}")
    if interpreted.verdict is Verdict.FAILED and interpreted.reason:
        interpreted = replace(interpreted, verdict=Verdict.SKIPPED, findings=())
    if rule and rule.may_need_a_device and interpreted.findings == (check_raises(rule, ()),):
        return _needs_a_device(rule)
    return _judged_by_binaries(interpreted, subject, run)


def together(case: Case, interpreted: Outcome, confirmed: Outcome) -> Outcome:
    """The verdict of `confirm`, with what only the run in the interpreter can tell."""
    # The author's Python worked in the interpreter, so an error of it here is no verdict.
    if confirmed.verdict is Verdict.ERROR and confirmed.findings[0].code != OWN_FAILURE:
        confirmed = replace(unconfirmed(interpreted, case, confirmed.findings[0].message), seconds=confirmed.seconds)
    if confirmed.verdict is Verdict.SKIPPED and _is_proven_wrong(interpreted):
        confirmed = replace(interpreted, seconds=confirmed.seconds)
    seconds = interpreted.seconds + confirmed.seconds
    said = {name: getattr(interpreted, name) for name in ("stdout", "stderr", "warnings", "launches", "workload")}
    return replace(confirmed, seconds=seconds, **said)


def _is_proven_wrong(interpreted: Outcome) -> bool:
    """Not by a limit of the interpreter, nor for want of an exception that only a GPU raises."""
    kinds = {finding.kind for finding in interpreted.findings}
    return interpreted.verdict is Verdict.FAILED and not interpreted.reason and Kind.RAISES not in kinds


def _judged_by_binaries(outcome: Outcome, subject: Subject, run: Run) -> Outcome:
    """By `ir`, and then by the checks that need nothing but the compiler."""
    outcome, judgement = _judged_by_ir(outcome, subject, run), Judgement()
    if outcome.verdict.is_failure or subject.raises:
        return outcome
    try:
        for check in checks_for(subject, run, Stage.ONCE):
            for note in notes_of(check, subject, run) if check.listed.needs in (Need.COMPILER, Need.CALL) else ():
                judgement.add(note)
    except Decided as decided:
        return decided.outcome
    if judgement.findings:
        return judgement.outcome()
    return replace(outcome, unchecked=(*outcome.unchecked, *judgement.unchecked))


def _judged_by_ir(outcome: Outcome, subject: Subject, run: Run) -> Outcome:
    if not subject.ir_rules or outcome.verdict.is_failure:
        return outcome
    unchecked = list(outcome.unchecked)
    for config in (None, *run.launches.configs):
        alone = run if config is None else subject.run(Change(configs=(config,)), run.launches.limit)
        judgement = judge(subject, alone)
        if findings := tuple(finding for finding in judgement.findings if finding.kind is Kind.IR):
            return exceptions.with_remark(Outcome(Verdict.FAILED, findings))
        unchecked += judgement.unchecked
    if outcome.verdict is Verdict.PASSED and subject.rests_on_ir and (reason := why_ir_is_unjudged(subject, run)):
        return Outcome(Verdict.SKIPPED, reason=reason)
    return replace(outcome, unchecked=tuple(dict.fromkeys(unchecked)))


def _is_compile_error(subject: Subject, run: Run) -> bool:
    return run.error is not None and subject.backend.is_compile_error(run.error)


def _may_be_for_want_of_a_run(subject: Subject, run: Run) -> bool:
    """A call gets host tensors here, and whatever its kernels should have written is garbage."""
    if not subject.is_call or isinstance(run.error, Unsupported):
        return False
    assert run.error
    source = " ".join(frame_lines(users_frames(run.error, subject.locate)))
    said = f"{run.error} {source}".lower()
    return run.launches.count > 0 or any(word in said for word in ("cuda", "gpu", "driver"))


def _needs_a_device(rule: RaisesRule) -> Outcome:
    return Outcome(Verdict.SKIPPED, reason=f"only a GPU can show whether {rule.type or 'the exception'} is raised")
