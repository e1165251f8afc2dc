"""Verdicts that come from the compiler alone: on a compile-only target, and behind the interpreter."""

from dataclasses import replace

from specrun.checks.raises import check_raises
from specrun.model.case import RaisesRule
from specrun.model.outcome import Outcome, Verdict
from specrun.model.rules import applying, first_applying, rests_on_ir, unconfirmed
from specrun.model.signals import Unsupported
from specrun.runner import failures
from specrun.runner.experiment import Experiment
from specrun.runner.judge import Judgement, judge_ir
from specrun.runner.trial import Trial, Variation

LAUNCHES_NOT_INTERPRETED = 1000


def compile_only(experiment: Experiment) -> Outcome:
    trial = experiment.run(Variation())
    rule = first_applying(experiment.case.raises, experiment.case, experiment.host.target)
    if rule:
        outcome = failures.expected(experiment, trial, rule)
        if outcome.verdict is Verdict.PASSED:
            compiled = replace(outcome, verdict=Verdict.COMPILED)
            return _judged_by_ir(compiled, experiment, trial) if trial.launches.ir else compiled
        if not trial.error and rule.may_need_a_device:
            return _needs_a_device(rule)
    elif trial.error:
        outcome = failures.unexpected(experiment, trial)
    else:
        return _judged_by_ir(Outcome(Verdict.COMPILED, unchecked=tuple(trial.launches.unchecked)), experiment, trial)
    if trial.error and not _is_compile_error(experiment, trial) and _may_be_for_want_of_a_run(experiment, trial):
        return Outcome(Verdict.SKIPPED, reason=f"the call needs a GPU or its results ({outcome.findings[0].message})")
    return outcome


def confirm(experiment: Experiment, interpreted: Outcome | None) -> Outcome:
    """The compiler has the last word: the interpreter accepts kernels that it refuses, and raises other errors.

    `interpreted` is None where a compile error is expected, which makes interpreting pointless.
    """
    case = experiment.case
    # No kernel runs here, so a call that waits for a result would never end.
    limit = None
    if interpreted and case.call:
        ran_to_its_end = interpreted.verdict is Verdict.PASSED and interpreted.launches
        limit = interpreted.launches + (0 if ran_to_its_end else LAUNCHES_NOT_INTERPRETED)
    trial = experiment.run(Variation(), limit)
    rule = first_applying(case.raises, case, experiment.host.target)
    if rule and (interpreted is None or _is_compile_error(experiment, trial)):
        return failures.expected(experiment, trial, rule)
    assert interpreted
    if _is_compile_error(experiment, trial):
        return failures.unexpected(experiment, trial)
    if trial.error:
        interpreted = replace(interpreted, reason=_skip_reason(interpreted))
        if rule and not interpreted.launches:
            return interpreted
        return unconfirmed(interpreted, case, f"without a run, the call raised {type(trial.error).__name__}")
    if interpreted.verdict is Verdict.FAILED and interpreted.reason:
        interpreted = replace(interpreted, verdict=Verdict.SKIPPED, findings=())
    if rule and rule.may_need_a_device and interpreted.findings == (check_raises(rule, ()),):
        return _needs_a_device(rule)
    if trial.launches.uses_tf32:
        interpreted = replace(interpreted, unchecked=(*interpreted.unchecked, "TF32: a GPU rounds this dot's operands"))
    return _judged_by_ir(interpreted, experiment, trial)


def _judged_by_ir(outcome: Outcome, experiment: Experiment, trial: Trial) -> Outcome:
    case, target = experiment.case, experiment.host.target
    rules = applying(case.ir, case, target)
    if not rules or outcome.verdict.is_failure:
        return outcome
    judgement = Judgement()
    for config in (None, *trial.launches.configs):
        alone = trial if config is None else experiment.rerun(Variation(config=config), trial.launches.limit)
        judge_ir(experiment, alone, judgement)
        if judgement.findings:
            return Outcome(Verdict.FAILED, tuple(failures.under_config(each, alone) for each in judgement.findings))
    if outcome.verdict is Verdict.PASSED and rests_on_ir(case, target) and judgement.left_unjudged(rules):
        return Outcome(Verdict.SKIPPED, reason=judgement.unchecked[0])
    return replace(outcome, unchecked=(*outcome.unchecked, *judgement.unchecked))


def _is_compile_error(experiment: Experiment, trial: Trial) -> bool:
    return trial.error is not None and experiment.backend.is_compile_error(trial.error)


def _may_be_for_want_of_a_run(experiment: Experiment, trial: Trial) -> bool:
    """A call gets host tensors here, and whatever its kernels should have written is garbage."""
    if not experiment.case.call or isinstance(trial.error, Unsupported):
        return False
    source = " ".join(line for finding in failures.unexpected(experiment, trial).findings for line in finding.details)
    return trial.launches.count > 0 or any(
        word in f"{trial.error} {source}".lower() for word in ("cuda", "gpu", "driver")
    )


def _needs_a_device(rule: RaisesRule) -> Outcome:
    return Outcome(Verdict.SKIPPED, reason=f"only a GPU can show whether {rule.type or 'the exception'} is raised")


def _skip_reason(outcome: Outcome) -> str:
    return outcome.reason if outcome.verdict is Verdict.SKIPPED else ""
