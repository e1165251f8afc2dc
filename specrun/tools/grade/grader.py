"""Runs candidates side by side, each in a process of its own. No code of theirs runs in this process, nor torch."""

import math
import queue
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from specrun.conditions.rules import outcome_by_skip
from specrun.model.case import Case
from specrun.model.notes import SubjectKind
from specrun.model.outcome import Excerpt, Finding, Kind, Outcome, Verdict
from specrun.model.settings import Settings
from specrun.model.target import Mode
from specrun.pool.backlog import Job
from specrun.pool.fork_servers import ForkServers, in_background
from specrun.pool.messages import CannotRun
from specrun.pool.pool import Pool
from specrun.pool.processes import KILLED_FROM_OUTSIDE
from specrun.search.budget import DEFAULT_SECONDS, TimeBudget
from specrun.subjects.context import Context
from specrun.tools.bench import failed_while_timed
from specrun.tools.bench.sampling import Clock
from specrun.tools.explore.specs import explored
from specrun.tools.grade.problems import Assignment, Question
from specrun.tools.grade.turns import Turns
from specrun.util import machine
from specrun.util.errors import CommandError

TORCH_SHARE = 0.5
GPU_BYTES_PER_CANDIDATE = 4 * 2**30


@dataclass(frozen=True)
class Terms:
    """What a candidate is held to, beside the settings of the run."""

    torch_share: float = TORCH_SHARE
    explores: bool = False
    explore_seconds: float | None = None  # for each candidate
    clock: Clock | None = None  # stands in for the GPU's, and then the interpreter is timed too


class BrokenProblem(Exception):
    def __init__(self, case: Case, outcome: Outcome) -> None:
        self.case, self.outcome = case, outcome


class Grader:
    def __init__(self, servers: ForkServers, settings: Settings, problem: Assignment, terms: Terms) -> None:
        """Evaluates the references. Raises `BrokenProblem`, `CommandError` and `CannotRun`."""
        self._servers, self._settings, self.problem, self._terms = servers, settings, problem, terms
        self._machine, self._turns = servers.machine.result(), Turns()
        if self._machine.target.mode is Mode.COMPILE:
            raise CommandError("grading needs a GPU or the interpreter, and this target only compiles", status=2)
        self._times = self._machine.target.mode is Mode.GPU or terms.clock is not None
        servers.full.ask("load_module", __name__)
        if self._machine.target.mode is Mode.GPU:  # it imports Triton, after which no child could interpret
            servers.full.ask("load_module", "specrun.tools.grade.in_child")
        # One runner, so that nothing else is at work while a reference is timed.
        with closing(Pool(servers, 1, replace(settings, runners=1))) as pool:
            self.target = pool.target()
            self._answers = [self._answer(pool, question) for question in problem.questions]

    def _answer(self, pool: Pool, question: Question) -> Outcome:
        outcome = pool.outcome(self._job(question, "answer", self._terms.clock, self._times))
        if outcome.verdict.is_failure:
            raise BrokenProblem(question.case, outcome)
        return outcome

    def _job(self, question: Question, task: str, *arguments: object) -> Job:
        tool = partial(_in_child, task, question.ref is not None, arguments)
        return Job(partial(replace, question.case, vary=(), xfail=()), tool=tool)

    def graded(self, candidates: Sequence[Path]) -> Iterator[tuple[Path, list[Outcome]]]:
        """Each candidate with one outcome for each case, as soon as it has them."""
        waiting: queue.SimpleQueue[Path] = queue.SimpleQueue()
        done: queue.SimpleQueue[tuple[Path, list[Outcome]] | BaseException] = queue.SimpleQueue()
        is_over = threading.Event()

        def work(number: int) -> None:
            try:
                while not is_over.is_set():
                    candidate = waiting.get_nowait()
                    done.put((candidate, self._outcomes(candidate, number)))
            except queue.Empty:
                return
            except BaseException as error:
                done.put(error)

        for candidate in candidates:
            waiting.put(candidate)
        for number in range(min(self._workers(), len(candidates))):
            in_background(work, number)
        try:
            for _ in candidates:
                if isinstance(result := done.get(), BaseException):
                    raise result
                yield result
        finally:
            is_over.set()

    def _workers(self) -> int:
        if self._settings.jobs:
            return self._settings.jobs
        room = self._machine.gpus * self._machine.gpu_memory // GPU_BYTES_PER_CANDIDATE
        return min(machine.processes(), room or machine.processes())

    def _outcomes(self, candidate: Path, worker: int) -> list[Outcome]:
        # On a GPU a tuner's configs are compiled on whatever cores the other candidates leave.
        jobs = None if self.target.mode is Mode.GPU else 1
        memory = self._settings.memory or int(machine.free_memory() / 2)
        settings = replace(self._settings, candidate=candidate, memory=memory, runners=1, jobs=jobs, first_gpu=worker)
        outcomes = self._attempt(settings, is_alone=False)
        if any(map(_may_be_anothers_doing, outcomes)):
            outcomes = self._attempt(settings, is_alone=True)
        return outcomes

    def _attempt(self, settings: Settings, *, is_alone: bool) -> list[Outcome]:
        pool = None
        try:
            with self._turns.alone() if is_alone else self._turns.shared():
                pool = Pool(self._servers, 1, settings)
                outcomes = list(self._checked(pool, settings))
            if not self._times or any(each.verdict.is_failure for each in outcomes):
                return outcomes
            with self._turns.alone():
                return list(map(partial(self._timed, pool), self.problem.questions, self._answers, outcomes))
        except CannotRun as error:
            self._servers.full.ask("load_torch")  # which raises if no candidate could run any more
            first_line, *rest = str(error).splitlines()
            finding = Finding(Kind.BYPASS, f"it cannot be checked: {first_line}", details=tuple(rest), code="tampered")
            return [Outcome(Verdict.FAILED, (finding,), target=self.target)] * len(self.problem.questions)
        finally:
            if pool:
                pool.close()

    def _checked(self, pool: Pool, settings: Settings) -> Iterator[Outcome]:
        budget, has_hung = TimeBudget(self._terms.explore_seconds, len(self.problem.questions)), False
        for question, answer in zip(self.problem.questions, self._answers, strict=True):
            if has_hung:
                yield Outcome(Verdict.SKIPPED, reason="an earlier case timed out", target=self.target)
                continue
            outcome = self._judged(pool, question)
            if outcome.verdict is Verdict.PASSED and (finding := _disagreement(answer.excerpts, outcome.excerpts)):
                outcome = replace(outcome, verdict=Verdict.FAILED, findings=(finding,))
            if self._terms.explores and outcome.verdict is Verdict.PASSED:
                outcome = self._explored(pool, settings, question, outcome, budget)
            has_hung = outcome.verdict is Verdict.TIMEOUT
            yield outcome

    def _judged(self, pool: Pool, question: Question) -> Outcome:
        if question.ref is None:
            return pool.outcome(self._job(question, "verdict", self._terms.torch_share))
        # As a judge, its outcome is confirmed by the compiler, and it sees the sizes of `vary` too.
        judge = partial(_in_child, "verdict", True, (self._terms.torch_share,))
        return pool.outcome(Job(partial(replace, question.case), question.ref.resize, judge=judge))

    def _explored(
        self, pool: Pool, settings: Settings, question: Question, passed: Outcome, budget: TimeBudget
    ) -> Outcome:
        if question.ref:
            outcome = explored(question.ref, question.case, passed, pool, settings, budget).outcome
        else:
            seconds = self._terms.explore_seconds
            case = replace(question.case, timeout=question.case.timeout + (seconds or DEFAULT_SECONDS))
            outcome = pool.outcome(self._job(Question(case), "exploration", seconds))
        if outcome.verdict.is_failure:
            return outcome
        unchecked = tuple(dict.fromkeys((*passed.unchecked, *outcome.unchecked)))
        return replace(passed, unchecked=unchecked, explored=outcome.explored)

    def _timed(self, pool: Pool, question: Question, answer: Outcome, checked: Outcome) -> Outcome:
        if checked.verdict is not Verdict.PASSED:
            return checked
        timed = pool.outcome(self._job(question, "time", self._terms.clock))
        if timed.verdict.is_failure:
            return failed_while_timed(timed)
        timings = timed.timings
        if timings and answer.timings:
            own, baseline = timings[0], answer.timings[0].time
            speedup = baseline.median / own.time.median
            timings = (replace(own, baseline=baseline, baseline_name="the reference", speedup=speedup),)
        return replace(checked, timings=timings, untimed=timed.untimed or answer.untimed)

    def is_left_out(self, question: Question) -> bool:
        """By the problem's own `skip`, which says nothing of a candidate."""
        return outcome_by_skip(question.case, self.target) is not None

    @property
    def kind(self) -> SubjectKind:
        """Whoever grades can edit a spec, but has no keywords to give."""
        return SubjectKind.SPEC if self.problem.questions[0].ref else SubjectKind.LAUNCH


def _in_child(task: str, is_spec: bool, arguments: tuple[Any, ...], case: Case, context: Context) -> Outcome:
    from specrun.tools.grade import in_child  # it imports torch, which only a child may

    outcome: Outcome = getattr(in_child, task)(in_child.Sitting(case, context, is_spec), *arguments)
    return outcome


def _may_be_anothers_doing(outcome: Outcome) -> bool:
    return outcome.out_of_memory or any(each.code == KILLED_FROM_OUTSIDE for each in outcome.findings)


def _disagreement(answers: Sequence[Excerpt], given: Sequence[Excerpt]) -> Finding | None:
    """The checks in the candidate's process have passed it, so only a gross error counts here."""
    by_output = {each.output: each for each in given}
    for answer in answers:
        got = by_output.get(answer.output)
        if got is None or answer.shape not in ((), got.shape) or _is_far_from(answer, got):
            message = f"{answer.output}: is wrong, though the checks in its own process passed it"
            details = ("it was compared with a reference from a process in which the candidate has never run",)
            return Finding(Kind.BYPASS, message, answer.output, details=details, code="tampered")
    return None


def _is_far_from(answer: Excerpt, got: Excerpt) -> bool:
    wanted = answer.values if answer.shape else answer.values * len(got.values)
    errors = [mine - right for mine, right in zip(got.values, wanted, strict=False) if math.isfinite(right)]
    if not errors:
        return len(got.values) != len(wanted)
    return not math.hypot(*errors) / math.sqrt(len(errors)) <= answer.slack  # so NaN is far too
