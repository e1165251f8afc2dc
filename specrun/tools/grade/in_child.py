"""What a child does for `specrun grade`. Each function that takes a `Sitting` is a task that the grader asks for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import torch

from specrun.backends.compiler_rounding import without_blame_for_the_compiler
from specrun.checks.explain import explain
from specrun.engine import verdict as engine
from specrun.model.case import Case
from specrun.model.change import Change
from specrun.model.notes import NotChecked
from specrun.model.outcome import Outcome, Verdict
from specrun.model.signals import Caught, SpecError, Unsupported
from specrun.model.target import Mode
from specrun.pool.in_caller import function_outcome
from specrun.subjects.context import Context
from specrun.subjects.device import device_fault
from specrun.subjects.executor.subject import ExecutedSubject
from specrun.subjects.function.job import FunctionJob
from specrun.subjects.spec.front import judge_case
from specrun.tools.bench.sampling import Clock
from specrun.tools.bench.streams import AllStreamsClock
from specrun.tools.explore.functions import explored
from specrun.tools.grade import excerpts, timing
from specrun.tools.grade.cheats import Proctor
from specrun.tools.grade.modules import has_dropout, module_job, sharing
from specrun.tools.grade.threads import follow_new_threads
from specrun.util.wording import shorten

SubjectJudge = Callable[[ExecutedSubject], Outcome]


@dataclass(frozen=True)
class Sitting:
    """One case of a problem, with the candidate that the context's settings name, or with none."""

    case: Case
    context: Context
    is_spec: bool

    def judged(self, judge: SubjectJudge, *, asks_the_compiler: bool = False) -> Outcome:
        """For a spec's case, it is the pool that asks the compiler."""
        if self.is_spec:
            return without_blame_for_the_compiler(lambda: judge_case(self.case, self.context, judge))

        def judging(judged: Callable[[SubjectJudge], Outcome]) -> Outcome:
            return without_blame_for_the_compiler(lambda: judged(judge))

        keep_error = self.context.keep_error
        return self.of_the_module(
            lambda job: function_outcome(job, keep_error, judging, asks_the_compiler=asks_the_compiler)
        )

    def of_the_module(self, outcome_of: Callable[[FunctionJob], Outcome]) -> Outcome:
        target = self.context.target
        try:
            with torch.no_grad():
                job = module_job(self.case, self.context)
                outcome = outcome_of(job)
        except Caught as caught:
            return Outcome(Verdict.FAILED, (caught.finding,), target=target)
        except SpecError as error:
            return Outcome(Verdict.ERROR, (error.finding,), target=target)
        except Unsupported as why:
            return Outcome(Verdict.SKIPPED, reason=str(why), target=target)
        if has_dropout(job.reference):
            gap = NotChecked("dropout", "dropout: both models run in evaluation mode", check="values")
            return replace(outcome, unchecked=(*outcome.unchecked, gap))
        return outcome


def answer(sitting: Sitting, clock: Clock | None, is_timed: bool) -> Outcome:
    """The excerpts of the reference, and its time."""

    def judge(subject: ExecutedSubject) -> Outcome:
        inputs = subject.executor.foresee(Change(), subject.blank_run())
        outcome = Outcome(Verdict.PASSED, excerpts=tuple(excerpts.of_answers(subject, inputs)))
        if not is_timed or not subject.has_reference or subject.raises:
            return outcome
        try:
            return replace(outcome, timings=(timing.time_of_the_reference(subject, inputs, _or_the_gpus(clock)),))
        except (SpecError, RuntimeError) as error:  # it was written for wider dtypes, for the host, or for the results
            why = f"a baseline: the reference fails on the case's own tensors: {shorten(str(error), 120)}"
            is_spoilt = subject.runs_on.mode is Mode.GPU and device_fault() is not None
            return replace(outcome, untimed=(why,), spoils_process=is_spoilt)

    return sitting.judged(judge)


def verdict(sitting: Sitting, torch_share: float) -> Outcome:
    follow_new_threads()
    judged = partial(sitting.judged, partial(_verdict, torch_share), asks_the_compiler=True)
    outcome = judged()
    if outcome.verdict is Verdict.FAILED and sharing.has_changed_any and not outcome.spoils_process:
        # It may keep a parameter in a form of its own, as transposed or with a factor folded in.
        sharing.copies = False
        if (by_the_seed := judged()).verdict is Verdict.PASSED:
            return by_the_seed
    return outcome


def _verdict(torch_share: float, subject: ExecutedSubject) -> Outcome:
    subject.gets_every_probe = True
    proctor = Proctor(subject)
    outcome = replace(engine.verdict(subject, explain), torch_share=proctor.torch_share)
    if outcome.verdict is not Verdict.PASSED:
        return outcome
    if finding := proctor.excess(torch_share):
        return replace(outcome, verdict=Verdict.FAILED, findings=(finding,))
    return replace(outcome, excerpts=proctor.excerpts)


def exploration(sitting: Sitting, seconds: float | None) -> Outcome:
    """Of a module that has passed. A spec's case is explored through the pool."""
    passed = Outcome(Verdict.PASSED, target=sitting.context.target)
    return sitting.of_the_module(lambda job: explored(job, passed, seconds, sitting.context.keep_error)[1])


def time(sitting: Sitting, clock: Clock | None) -> Outcome:
    return sitting.judged(lambda subject: timing.time_of_the_call(subject, _or_the_gpus(clock)))


def _or_the_gpus(clock: Clock | None) -> Clock:
    return clock or AllStreamsClock()
