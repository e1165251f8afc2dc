"""Decides which runs a case needs, and gives its verdict."""

from collections.abc import Iterator
from dataclasses import replace

from specrun.checks.explain.memory import Diagnosis
from specrun.conditions.rules import applying, first_applying, rests_on_ir
from specrun.engine import exceptions
from specrun.engine.judge import Judge, Judgement, judge_ir
from specrun.engine.run import Change, Run
from specrun.model.outcome import Finding, Measurement, Outcome, Verdict
from specrun.model.target import Mode
from specrun.subjects.spec.subject import SpecSubject
from specrun.tensors.fills import Fill, Filling

_EXTREMES = (Filling(Fill.HIGH, Fill.HIGH), Filling(Fill.LOW, Fill.LOW))


def run(subject: SpecSubject) -> Outcome:
    first = subject.run(Change())
    if rule := first_applying(subject.case.raises, subject.case, subject.context.target):
        return _with_ir(exceptions.expected(subject, first, rule), subject, first)
    judge, judgements = Judge(subject), []
    for run in _trials(subject, first):
        run = _confirm_poison(subject, run)
        if run.error:
            return exceptions.unexpected(subject, run)
        judgements.append(judgement := judge.judge(run))
        if judgement.findings:
            return _failure(subject, judge, run, judgement)
    return _success(subject, first, judgements)


def _trials(subject: SpecSubject, first: Run) -> Iterator[Run]:
    """The cold run; then each autotune config alone; each again amid extremes, if it can drop a NaN."""
    yield first
    for config in first.launches.configs or (None,):
        run = first if config is None else subject.rerun(Change(config=config))
        if run is not first:
            yield run
        if run.launches.can_hide_fills:
            yield from (subject.rerun(Change(filling, config)) for filling in _EXTREMES)


def _confirm_poison(subject: SpecSubject, run: Run) -> Run:
    """Any bit pattern may be a right value, so an element is unwritten only if it also keeps a second poison."""
    if run.error or not run.poisoned:
        return run
    if run.change.filling.poison is not Fill.MARKED:  # extremes are common values, and the first run has checked
        run.poisoned = {}
        return run
    second = subject.rerun(replace(run.change, filling=replace(run.change.filling, poison=Fill.HIGH)))
    if second.error:
        return second
    again = {path: marks for path, marks in second.poisoned.items() if path in run.poisoned}
    both = {
        path: marks & run.poisoned[path] for path, marks in again.items() if marks.shape == run.poisoned[path].shape
    }
    run.poisoned = {path: marks for path, marks in both.items() if marks.any()}
    return run


def _failure(subject: SpecSubject, judge: Judge, run: Run, judgement: Judgement) -> Outcome:
    findings, configs = judgement.findings, run.launches.configs
    if run.change == Change() and configs:
        # The cold run mixes all configs: the fault lies in one of them, or in the tuning itself.
        all_right_alone = True
        for config in configs:
            alone = _confirm_poison(subject, subject.rerun(Change(config=config)))
            if alone.error:
                outcome = exceptions.unexpected(subject, alone)
                if not outcome.reason:
                    return outcome
                all_right_alone = False  # it met a limit of the target, which does not undo the cold run's failure
            elif (verdict := judge.judge(alone)).findings:
                return _failure(subject, judge, alone, verdict)
        findings = [_only_when_cold(findings[0]), *findings[1:]] if all_right_alone else findings
    else:
        findings = Diagnosis(subject, judge, run).explain(findings)
        findings = [exceptions.under_config(findings[0], run), *findings[1:]]
    return Outcome(Verdict.FAILED, tuple(findings), measurements=tuple(judgement.measurements))


def _only_when_cold(finding: Finding) -> Finding:
    message = f"{finding.message}; only on the first, cold call, where autotune's timing runs leave their effect"
    return replace(finding, message=message, hints=("name the tensor in autotune's reset_to_zero or restore_value",))


def _success(subject: SpecSubject, first: Run, judgements: list[Judgement]) -> Outcome:
    case, target = subject.case, subject.context.target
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


def _with_ir(outcome: Outcome, subject: SpecSubject, run: Run) -> Outcome:
    """A kernel that raises only when it runs has been compiled, so `ir` still holds for it."""
    judgement = Judgement()
    if outcome.verdict is Verdict.PASSED and run.launches.ir and subject.context.target.mode is Mode.GPU:
        judge_ir(subject, run, judgement)
    if judgement.findings:
        return replace(outcome, verdict=Verdict.FAILED, findings=tuple(judgement.findings))
    return replace(outcome, unchecked=(*outcome.unchecked, *judgement.unchecked))
