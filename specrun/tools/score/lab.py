"""The runs that a score needs. Each waits for its outcome, and many wait side by side."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple, TypeVar

from specrun.model.case import Case
from specrun.model.checks import Level
from specrun.model.outcome import Outcome, Verdict
from specrun.model.target import Mode
from specrun.pool import hardware
from specrun.pool.backlog import Job
from specrun.pool.fork_servers import ForkServers
from specrun.pool.messages import CannotRun, Tool
from specrun.pool.pool import RUNNERS_PER_GPU, Pool
from specrun.tools.score.children import Judge, Mutate, by_the_checks, cover
from specrun.tools.score.memory import Memory, digest
from specrun.tools.score.model import Sample, Tried

T = TypeVar("T")
R = TypeVar("R")
Progress = Callable[[str, int, int], None]  # what is being done, how many are, and of how many

GPU_BYTES_PER_RUNNER = 2**31
SLOWER = 10  # times the case's own time and trips, which a mutant may take
SPARE_SECONDS = 60.0  # a mutant must also be compiled
SPARE_TRIPS = 200


class Result(StrEnum):
    KILLS = "kills"
    PASSES = "passes"
    REFUSED = "refused"  # by the compiler
    UNKNOWN = "unknown"


class Trial(NamedTuple):
    """One mutant in one case."""

    result: Result
    remark: str = ""
    is_same: bool | None = None  # as in `Tried`
    has_same_errors: bool = False  # each output lay exactly as far from its reference as without the mutant


class Lab:
    judge: Judge = staticmethod(by_the_checks)

    def __init__(self, pool: Pool, servers: ForkServers, progress: Progress, *, fresh: bool) -> None:
        self.settings, self.target, self._pool, self.progress = servers.settings, pool.target(), pool, progress
        self.memory = Memory(self.settings, self.target, fresh=fresh)
        self.runs = self.reused = 0
        self.is_closed = False

    def each(self, function: Callable[[T], R], items: Sequence[T], doing: str = "") -> list[R]:
        """Like `map`, with enough threads to keep every child busy."""
        threads = ThreadPoolExecutor(2 * (self.settings.runners or 1))
        try:
            futures = [threads.submit(function, item) for item in items]
            for done, future in enumerate(as_completed(futures), 1):
                future.result()
                if doing:
                    self.progress(doing, done, len(items))
            return [future.result() for future in futures]
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def outcome(self, case: Case, tool: Tool | None = None, *, confirms: bool = False) -> Outcome:
        return next(self._pool.run([Job(lambda: case, tool=tool, confirms=confirms)], self._unless_closed))

    def _unless_closed(self) -> None:
        if self.is_closed:
            raise CannotRun("the run was stopped")

    def cover(self, case: Case) -> Outcome:
        """`Covered`, if the case passes."""
        return self.outcome(replace(case, vary=(), timeout=case.timeout + SPARE_SECONDS), cover)

    def trial(self, sample: Sample, original: str, mutated: str, *, vary_constants: bool = False) -> Trial:
        """With `vary_constants`, only whether it compiles, and to what, is of interest."""
        results, key = self.memory.results(sample), self._key(original, mutated, vary_constants)
        if key in results:
            self.reused += 1
            result, *rest = results[key]
            return Trial(Result(result), *rest)
        self.runs += 1
        trips = SLOWER * sample.covered.trips + SPARE_TRIPS
        tool = Mutate(original, mutated, sample.passed, trips, vary_constants, self.judge)
        trial, outcome = self._tried(sample, tool)
        if outcome.verdict is not Verdict.TIMEOUT and not outcome.out_of_memory:  # which may be the machine's fault
            results[key] = trial
        return trial

    def has_killed(self, sample: Sample, original: str, mutated: str) -> bool:
        """In an earlier run."""
        return Result.KILLS in self.memory.results(sample).get(self._key(original, mutated, False), ())[:1]

    def _key(self, original: str, mutated: str, vary_constants: bool) -> str:
        return digest(original, mutated, vary_constants, self.judge.__name__)

    def _tried(self, sample: Sample, tool: Mutate) -> tuple[Trial, Outcome]:
        timeout = SLOWER * sample.passed.seconds + SPARE_SECONDS
        case = replace(sample.case, vary=(), timeout=timeout)
        if tool.vary_constants:
            case = replace(case, level=Level.BASIC)
        if self.target.mode is Mode.GPU:
            outcome = self.outcome(case, tool)
            trial = _trial(outcome, sample.passed)
            if trial.result is Result.PASSES and trial.is_same is None:
                return Trial(Result.UNKNOWN, "the call keeps a compiled kernel, which no mutant reaches"), outcome
            return trial, outcome
        # The interpreter runs much that the compiler refuses, so that is asked first.
        outcome = self.outcome(case, tool, confirms=True)
        compiled = _trial(outcome, sample.passed) if isinstance(outcome, Tried) else Trial(Result.UNKNOWN)
        if tool.vary_constants or compiled.result in (Result.KILLS, Result.REFUSED):
            return compiled, outcome
        outcome = self.outcome(case, tool)
        return _trial(outcome, sample.passed)._replace(is_same=compiled.is_same), outcome


def _trial(outcome: Outcome, passed: Outcome) -> Trial:
    is_same = outcome.is_same if isinstance(outcome, Tried) else None
    if isinstance(outcome, Tried) and not outcome.compiles:
        return Trial(Result.REFUSED)
    if outcome.verdict is Verdict.SKIPPED or (outcome.verdict is Verdict.FAILED and outcome.reason):
        return Trial(Result.UNKNOWN, outcome.reason, is_same)
    if outcome.verdict.is_failure:
        return Trial(Result.KILLS, outcome.findings[0].message)
    return Trial(Result.PASSES, "", is_same, bool(passed.measurements) and outcome.measurements == passed.measurements)


@contextmanager
def opened_lab(servers: ForkServers, progress: Progress, *, fresh: bool = False) -> Iterator[Lab]:
    """Each runner compiles its own mutants, so there is one for each core, as far as the GPUs have room."""
    machine, settings = servers.machine.result(), servers.settings
    runners = settings.jobs or hardware.processes()
    if machine.target.mode is Mode.GPU:
        runners = min(runners, machine.gpus * max(RUNNERS_PER_GPU, machine.gpu_memory // GPU_BYTES_PER_RUNNER))
    servers.settings = replace(settings, runners=settings.runners or runners)
    pool, lab = Pool(servers, 1), None
    try:
        yield (lab := Lab(pool, servers, progress, fresh=fresh))
    finally:
        pool.close()
        if lab:
            lab.is_closed = True
            lab.memory.save()
