"""The runs that a score needs. Each waits for its outcome, and many wait side by side."""

import math
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple, TypeVar

from specrun.model.case import Case
from specrun.model.checks import Level
from specrun.model.outcome import Outcome, Verdict
from specrun.model.target import Mode
from specrun.pool import hardware
from specrun.pool.backlog import Job
from specrun.pool.fork_servers import ForkServers
from specrun.pool.messages import CannotRun
from specrun.pool.pool import RUNNERS_PER_GPU, Pool
from specrun.pool.processes import KILLED_FROM_OUTSIDE
from specrun.subjects.context import Tool
from specrun.tools.score.cache import ResultCache, digest, triton_cache
from specrun.tools.score.children import Judge, Mutate, by_the_checks, cover
from specrun.tools.score.model import PassingCase, Tried

T = TypeVar("T")
R = TypeVar("R")
ShowProgress = Callable[[str, int, int], None]  # what is being done, how many are, and of how many

GPU_BYTES_PER_RUNNER = 2**31
SLOWER = 10  # times the case's own time and trips, which a mutant may take
SPARE_SECONDS = 60.0  # a mutant must also be compiled
SPARE_TRIPS = 200
LEAST_FREE_BYTES = 2**20


class Accident(Exception):
    """The machine failed a mutant's run twice, so that says nothing of the mutant."""


class Result(StrEnum):
    KILLS = "kills"
    PASSES = "passes"
    REFUSED = "refused"  # by the compiler
    UNKNOWN = "unknown"
    ACCIDENT = "accident"  # the machine's fault, such as a full disk


class Trial(NamedTuple):
    """One mutant in one case."""

    result: Result
    remark: str = ""
    is_same: bool | None = None  # as in `Tried`
    has_same_errors: bool = False  # each output lay exactly as far from its reference as without the mutant


class Lab:
    judge: Judge = staticmethod(by_the_checks)

    def __init__(self, pool: Pool, servers: ForkServers, progress: ShowProgress, *, fresh: bool) -> None:
        self.settings, self.target, self._pool, self.progress = servers.settings, pool.target(), pool, progress
        self.cache = ResultCache(self.settings, self.target, fresh=fresh)
        self.runs = self.reused = 0
        self.is_closed = False
        self.deadline = math.inf  # by `time.monotonic`

    @property
    def has_time(self) -> bool:
        """To begin something new. What has begun is finished, or the slow survivors would be left out more often."""
        return time.monotonic() < self.deadline

    def each(self, function: Callable[[T], R], items: Sequence[T], doing: str = "") -> list[R]:
        """Like `map`, with enough threads to keep every child busy."""
        threads = ThreadPoolExecutor(2 * (self.settings.runners or 1))
        try:
            futures = [threads.submit(function, item) for item in items]
            pending = set(futures)
            while pending:
                done, pending = wait(pending, 1, FIRST_COMPLETED)  # a slow item must not silence the progress
                for future in done:
                    future.result()
                if doing:
                    self.progress(doing, len(items) - len(pending), len(items))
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

    def trial(self, sample: PassingCase, original: str, mutated: str, *, vary_constants: bool = False) -> Trial:
        """With `vary_constants`, only whether it compiles, and to what, is of interest. Raises `Accident`."""
        results, key = self.cache.results(sample), self._key(original, mutated, vary_constants)
        if key in results:
            self.reused += 1
            result, *rest = results[key]
            return Trial(Result(result), *rest)
        self.runs += 1
        trips = SLOWER * sample.covered.trips + SPARE_TRIPS
        tool = Mutate(original, mutated, sample.passed, trips, vary_constants, self.judge)
        trial, outcome = self._tried(sample, tool)
        if trial.result is Result.ACCIDENT:
            trial, outcome = self._tried(sample, tool)
        if trial.result is Result.ACCIDENT:
            raise Accident(trial.remark)
        # These count as kills, but a busy machine may have had a part in them.
        is_doubtful = outcome.verdict in (Verdict.TIMEOUT, Verdict.ERROR) or outcome.out_of_memory
        if not is_doubtful:
            results[key] = trial
            self.cache.save(sample)
        return trial

    def has_killed(self, sample: PassingCase, original: str, mutated: str) -> bool:
        """In an earlier run."""
        return Result.KILLS in self.cache.results(sample).get(self._key(original, mutated, False), ())[:1]

    def _key(self, original: str, mutated: str, vary_constants: bool) -> str:
        return digest(original, mutated, vary_constants, self.judge.__name__)

    def _tried(self, sample: PassingCase, tool: Mutate) -> tuple[Trial, Outcome]:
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
        compiled = _trial(outcome, sample.passed)
        if not isinstance(outcome, Tried) and compiled.result is not Result.ACCIDENT:
            compiled = Trial(Result.UNKNOWN)  # a call may crash or hang just because its kernels do not run there
        if tool.vary_constants or compiled.result in (Result.KILLS, Result.REFUSED, Result.ACCIDENT):
            return compiled, outcome
        outcome = self.outcome(case, tool)
        return _trial(outcome, sample.passed)._replace(is_same=compiled.is_same), outcome


def _trial(outcome: Outcome, passed: Outcome) -> Trial:
    if accident := _accident(outcome):
        return Trial(Result.ACCIDENT, accident)
    is_same = outcome.is_same if isinstance(outcome, Tried) else None
    if isinstance(outcome, Tried) and not outcome.compiles:
        return Trial(Result.REFUSED)
    if outcome.verdict is Verdict.SKIPPED or (outcome.verdict is Verdict.FAILED and outcome.reason):
        return Trial(Result.UNKNOWN, outcome.reason, is_same)
    if outcome.verdict.is_failure:
        return Trial(Result.KILLS, outcome.findings[0].message)
    return Trial(Result.PASSES, "", is_same, bool(passed.measurements) and outcome.measurements == passed.measurements)


def _accident(outcome: Outcome) -> str:
    """What failed, if it was not the mutant. A compiler that cannot write looks like one that refuses the code."""
    if isinstance(outcome, Tried) and outcome.accident:
        return outcome.accident
    if any(finding.code == KILLED_FROM_OUTSIDE for finding in outcome.findings):
        return outcome.findings[0].message
    if outcome.verdict.is_failure or outcome.verdict is Verdict.SKIPPED:
        for folder in (triton_cache(), Path(tempfile.gettempdir())):
            if folder.is_dir() and shutil.disk_usage(folder).free < LEAST_FREE_BYTES:
                return f"the disk is full at {folder}"
    return ""


@contextmanager
def opened_lab(servers: ForkServers, progress: ShowProgress, *, fresh: bool = False) -> Iterator[Lab]:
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
