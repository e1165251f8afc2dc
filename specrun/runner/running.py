"""Decides which runs a case needs, and gives its verdict."""

from collections.abc import Iterator
from dataclasses import replace

from specrun.model.outcome import Finding, Measurement, Outcome, Verdict
from specrun.model.rules import applying, first_applying, rests_on_ir
from specrun.model.target import Mode
from specrun.runner import failures
from specrun.runner.diagnosis import Diagnosis
from specrun.runner.experiment import Experiment
from specrun.runner.judge import Judge, Judgement, judge_ir
from specrun.runner.trial import Trial, Variation
from specrun.tensors.fills import Fill, Filling

_EXTREMES = (Filling(Fill.HIGH, Fill.HIGH), Filling(Fill.LOW, Fill.LOW))


def run(experiment: Experiment) -> Outcome:
    first = experiment.run(Variation())
    if rule := first_applying(experiment.case.raises, experiment.case, experiment.host.target):
        return _with_ir(failures.expected(experiment, first, rule), experiment, first)
    judge, judgements = Judge(experiment), []
    for trial in _trials(experiment, first):
        trial = _confirm_poison(experiment, trial)
        if trial.error:
            return failures.unexpected(experiment, trial)
        judgements.append(judgement := judge.judge(trial))
        if judgement.findings:
            return _failure(experiment, judge, trial, judgement)
    return _success(experiment, first, judgements)


def _trials(experiment: Experiment, first: Trial) -> Iterator[Trial]:
    """The cold run; then each autotune config alone; each again amid extremes, if it can drop a NaN."""
    yield first
    for config in first.launches.configs or (None,):
        trial = first if config is None else experiment.rerun(Variation(config=config))
        if trial is not first:
            yield trial
        if trial.launches.can_hide_fills:
            yield from (experiment.rerun(Variation(filling, config)) for filling in _EXTREMES)


def _confirm_poison(experiment: Experiment, trial: Trial) -> Trial:
    """Any bit pattern may be a right value, so an element is unwritten only if it also keeps a second poison."""
    if trial.error or not trial.poisoned:
        return trial
    if trial.variation.filling.poison is not Fill.MARKED:  # extremes are common values, and the first run has checked
        trial.poisoned = {}
        return trial
    second = experiment.rerun(replace(trial.variation, filling=replace(trial.variation.filling, poison=Fill.HIGH)))
    if second.error:
        return second
    again = {path: marks for path, marks in second.poisoned.items() if path in trial.poisoned}
    both = {
        path: marks & trial.poisoned[path] for path, marks in again.items() if marks.shape == trial.poisoned[path].shape
    }
    trial.poisoned = {path: marks for path, marks in both.items() if marks.any()}
    return trial


def _failure(experiment: Experiment, judge: Judge, trial: Trial, judgement: Judgement) -> Outcome:
    findings, configs = judgement.findings, trial.launches.configs
    if trial.variation == Variation() and configs:
        # The cold run mixes all configs: the fault lies in one of them, or in the tuning itself.
        all_right_alone = True
        for config in configs:
            alone = _confirm_poison(experiment, experiment.rerun(Variation(config=config)))
            if alone.error:
                outcome = failures.unexpected(experiment, alone)
                if not outcome.reason:
                    return outcome
                all_right_alone = False  # it met a limit of the target, which does not undo the cold run's failure
            elif (verdict := judge.judge(alone)).findings:
                return _failure(experiment, judge, alone, verdict)
        findings = [_only_when_cold(findings[0]), *findings[1:]] if all_right_alone else findings
    else:
        findings = Diagnosis(experiment, judge, trial).explain(findings)
        findings = [failures.under_config(findings[0], trial), *findings[1:]]
    return Outcome(Verdict.FAILED, tuple(findings), measurements=tuple(judgement.measurements))


def _only_when_cold(finding: Finding) -> Finding:
    message = f"{finding.message}; only on the first, cold call, where autotune's timing runs leave their effect"
    return replace(finding, message=message, hints=("name the tensor in autotune's reset_to_zero or restore_value",))


def _success(experiment: Experiment, first: Trial, judgements: list[Judgement]) -> Outcome:
    case, target = experiment.case, experiment.host.target
    unchecked = [*first.launches.unchecked, *judgements[0].unchecked]
    rules = applying(case.ir, case, target)
    if rests_on_ir(case, target) and judgements[0].left_unjudged(rules):
        return Outcome(Verdict.SKIPPED, reason=unchecked[-1] if rules else "none of its `ir` rules applies here")
    weaknesses = judgements[0].weaknesses + [
        f"the axis {axis} is never read" for axis in case.unread_axes if axis not in first.bound
    ]
    if case.call and not first.launches.count:
        weaknesses.append("the call launched no kernel")
    if not case.expect and not case.asserts and not rules:
        weaknesses.append("no rule of `raises` applies, and there is nothing else to check")
    if case.call and not case.guard_allocations:
        unchecked.append("poison and guard zones for what the call allocates: switched off")
    worst: dict[str, Measurement] = {}
    for measurement in sorted((each for one in judgements for each in one.measurements), key=lambda m: m.bound_used):
        worst[measurement.output] = measurement
    measurements = tuple(worst[each.output] for each in judgements[0].measurements)
    return Outcome(Verdict.PASSED, measurements=measurements, weaknesses=tuple(weaknesses), unchecked=tuple(unchecked))


def _with_ir(outcome: Outcome, experiment: Experiment, trial: Trial) -> Outcome:
    """A kernel that raises only when it runs has been compiled, so `ir` still holds for it."""
    judgement = Judgement()
    if outcome.verdict is Verdict.PASSED and trial.launches.ir and experiment.host.target.mode is Mode.GPU:
        judge_ir(experiment, trial, judgement)
    if judgement.findings:
        return replace(outcome, verdict=Verdict.FAILED, findings=tuple(judgement.findings))
    return replace(outcome, unchecked=(*outcome.unchecked, *judgement.unchecked))
