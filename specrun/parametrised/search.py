"""Shares the workers and the time among the tests, and gives each test its first neighbour that has a finding.

Each test has a list of neighbours that depends only on its parameters, its kernels and the seed. The list is begun in
order, several at a time, and each neighbour that is begun is judged to its end. The finding that counts is the one that
comes first in the list, whichever worker was quickest. So time decides only how far down the lists the search gets.

A free worker first serves a neighbour that is being judged. Otherwise it goes to the test function that has had the
least time. Within a function, the first neighbours of many parameter sets come before the last ones of any.
"""

import os
import select
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from itertools import count

from specrun.backends.compile_workers import Compiled
from specrun.model.sizes import Workload
from specrun.model.target import Mode
from specrun.parametrised.choices import Nearby, Neighbourhood, most_telling_first
from specrun.parametrised.judging import Discovery, Dismissal, NeighbourJudge, Steps
from specrun.parametrised.parameters import Values
from specrun.parametrised.runs import End, Invocation, ListedSet, RunRequest, RunResult
from specrun.parametrised.workers import SuiteWorker
from specrun.pool.child import Serve
from specrun.pool.messages import CannotRun
from specrun.pool.processes import ForkServerProcess
from specrun.search.budget import DEFAULT_SECONDS

# With no time given: for each test, and over `n` for the nth parameter set of a function, but never under the last.
USUAL_TRIES, TRIES_OF_A_FUNCTION, LEAST_TRIES = 40, 240, 8
MOST_HANGS = 2  # in the neighbours of one test
# A run has hung after so many times the unchanged test's time, plus so many seconds. A GPU compiles for each new size.
SLOWEST, SPARE_SECONDS, SPARE_SECONDS_ON_A_GPU = 20, 10.0, 120.0
GRACE_SECONDS = 30.0  # after the time is up, for the failures that are being judged
_TEARDOWN_SECONDS = 10.0
_MOST_SHRINKS = 8


@dataclass(eq=False)
class ExploredTest:
    test: ListedSet
    function: "_Function"
    is_begun: bool = False
    is_interpreted: bool = False
    why_not: str = ""  # it was not explored
    neighbours: list[Nearby] = field(default_factory=list)
    judge: NeighbourJudge | None = None
    next: int = 0  # the index of the first neighbour that has not been begun
    seconds_for_a_run: float = DEFAULT_SECONDS
    results: dict[RunRequest, RunResult] = field(default_factory=dict)
    verdicts: dict[int, Discovery | Dismissal] = field(default_factory=dict)  # by the neighbour's index
    last: int | None = None  # the index of the first neighbour that fails the test, or ends its search

    @property
    def judged(self) -> list[tuple[Values, Discovery | Dismissal]]:
        indices = sorted(index for index in self.verdicts if self.last is None or index <= self.last)
        return [(self.neighbours[index].changes, self.verdicts[index]) for index in indices]

    @property
    def finding(self) -> Discovery | None:
        """The one that fails the test, else the first that is expected."""
        if self.has_failed:
            return next(each for _, each in reversed(self.judged) if isinstance(each, Discovery))
        return next((each for _, each in self.judged if isinstance(each, Discovery)), None)

    @property
    def has_failed(self) -> bool:
        return self.last is not None and isinstance(self.verdicts[self.last], Discovery)

    @property
    def hangs_too_often(self) -> bool:
        return self.last is not None and not self.has_failed

    @property
    def has_more(self) -> bool:
        return not self.is_begun or (self.last is None and self.next < len(self.neighbours))

    @property
    def is_complete(self) -> bool:
        has_tried_all = self.judge is not None and len(self.verdicts) == len(self.neighbours)
        return has_tried_all or self.has_failed or bool(self.why_not)

    def end_at(self, index: int) -> None:
        self.last = index if self.last is None else min(index, self.last)


@dataclass(eq=False)
class _Function:
    listed: list[ListedSet]
    tests: list[ExploredTest] = field(default_factory=list)
    seconds: float = 0.0


@dataclass(eq=False)
class _Errand:
    of: ExploredTest
    steps: Steps[None]
    request: RunRequest | None = None
    is_a_suspicion: bool = False  # its first run has been made


@dataclass(frozen=True)
class SearchTerms:
    seed: int
    seconds: float | None
    workers: int
    is_expected: Callable[[ListedSet, Discovery], bool]  # by a rule of known failures; the search then goes on
    most_failures: float  # as `--maxfail` leaves


class SuiteSearch:
    def __init__(self, nodes: Collection[str], terms: SearchTerms) -> None:
        self._nodes, self._terms = nodes, terms
        self.tests: dict[str, ExploredTest] = {}
        self._functions: list[_Function] | None = None  # until a worker has collected them
        self._waiting: deque[_Errand] = deque()
        self._workers: dict[SuiteWorker, _Errand | None] = {}
        self._end, self._seconds_to_start = float("inf"), 0.0

    def run(self, serve: Serve, invocation: Invocation, meanwhile: Callable[[], None]) -> None:
        """It calls `meanwhile` at least once a second. Raises `CannotRun` if a worker does not start."""
        server = ForkServerProcess(Compiled())
        try:
            server.ask("load_torch")
            numbers = count()
            while self._has_work():
                self._workers = {worker: errand for worker, errand in self._workers.items() if worker.is_alive}
                if len(self._workers) < self._terms.workers:
                    own = invocation._replace(scratch=os.path.join(invocation.scratch, str(next(numbers))))
                    self._workers[SuiteWorker(server, serve, own)] = None
                else:
                    self._hand_out()
                    self._take_answers()
                    meanwhile()
            self._dismiss_workers()
        finally:
            server.close()

    def _dismiss_workers(self) -> None:
        idle = [
            worker for worker, errand in self._workers.items() if worker.is_alive and worker.is_ready and not errand
        ]
        for worker in idle:
            worker.dismiss()
        deadline = time.monotonic() + _TEARDOWN_SECONDS
        for worker in idle:
            worker.wait(deadline)
        for worker in self._workers:
            worker.close()

    def _has_work(self) -> bool:
        now, errands = time.monotonic(), [*self._waiting, *filter(None, self._workers.values())]
        if self._functions is None:
            return True
        if now >= self._end:
            return now < self._end + GRACE_SECONDS and any(errand.is_a_suspicion for errand in errands)
        return bool(errands) or self._next_test() is not None

    def _hand_out(self) -> None:
        for worker, errand in self._workers.items():
            if worker.is_ready and not errand and (errand := self._next_errand()):
                assert errand.request
                self._workers[worker] = errand
                worker.run(errand.request, errand.of.seconds_for_a_run)

    def _next_errand(self) -> _Errand | None:
        while not self._waiting and time.monotonic() < self._end and (test := self._next_test()):
            if test.is_begun:
                steps, test.next = self._try(test, test.next), test.next + 1
            else:
                steps, test.is_begun = self._begin(test), True
            self._advance(_Errand(test, steps), None)
        return self._waiting.popleft() if self._waiting else None

    def _next_test(self) -> ExploredTest | None:
        if sum(test.has_failed for test in self.tests.values()) >= self._terms.most_failures:
            return None
        now, running = time.monotonic(), Counter[_Function]()
        for worker, errand in self._workers.items():
            if errand:
                running[errand.of.function] += 1 + int(now - worker.began)
        for function in sorted(self._functions or (), key=lambda each: each.seconds + running[each]):
            turns = [
                ((place + 1) * (test.next + 4), place) for place, test in enumerate(function.tests) if test.has_more
            ]
            if turns:
                return function.tests[min(turns)[1]]
        return None

    def _take_answers(self) -> None:
        busy = [worker for worker, errand in self._workers.items() if errand or not worker.is_ready]
        now = time.monotonic()
        wake = min([now + 1, *(worker.deadline for worker in busy)])
        poller = select.poll()
        for worker in busy:
            poller.register(worker, select.POLLIN)
        readable = {descriptor for descriptor, _ in poller.poll(max(wake - now, 0) * 1000)} if busy else set()
        for worker in busy:
            if worker.fileno() not in readable and time.monotonic() < worker.deadline:
                continue
            if (errand := self._workers[worker]) is None:
                self._greet(worker)
            elif result := worker.answer():
                assert errand.request
                self._workers[worker], errand.of.results[errand.request] = None, result
                errand.of.function.seconds += time.monotonic() - worker.began
                errand.of.function.seconds += 0 if worker.is_alive else self._seconds_to_start
                errand.is_a_suspicion = True
                self._advance(errand, result)

    def _greet(self, worker: SuiteWorker) -> None:
        try:
            listed = worker.greeting()
        except CannotRun:
            if self._functions is None or self._terms.workers == 1:
                raise
            self._terms = replace(self._terms, workers=self._terms.workers - 1)  # memory may be short
            return
        self._seconds_to_start = time.monotonic() - worker.began
        if self._functions is None:
            self._functions = self._grouped(listed)
            self._end = time.monotonic() + (self._terms.seconds or DEFAULT_SECONDS)

    def _grouped(self, listed: Iterable[ListedSet]) -> list[_Function]:
        by_function = defaultdict(list)
        for each in listed:
            by_function[each.function].append(each)
        functions = [_Function(sets) for sets in by_function.values()]
        for function in functions:
            for each in most_telling_first([each for each in function.listed if each.node in self._nodes]):
                function.tests.append(test := ExploredTest(each, function))
                self.tests[each.node] = test
        return functions

    def _advance(self, errand: _Errand, result: RunResult | None) -> None:
        """To the first run that has not been made before."""
        try:
            request = errand.steps.send(result) if result else next(errand.steps)
            while request in errand.of.results:
                request = errand.steps.send(errand.of.results[request])
        except StopIteration:
            return
        errand.request = request
        self._waiting.append(errand)

    def _begin(self, explored: ExploredTest) -> Steps[None]:
        """The unchanged test must pass here too. Its launches tell which sizes matter."""
        test, function, seed = explored.test, explored.function, f"{self._terms.seed} {explored.test.name}"
        if not Neighbourhood(test.values, function.listed, Workload(), seed).near:
            explored.why_not = "it has no parameter that can be changed"
            return
        unchanged = yield RunRequest(test.node)
        if unchanged.end is not End.PASSED or any(each.outcome.findings for each in unchanged.audited):
            why = unchanged.said.partition(":")[0] or ("timed out" if unchanged.end is End.TIMED_OUT else "a finding")
            explored.why_not = f"it does not pass when it runs again in another process ({why})"
            return
        if not unchanged.audited:
            explored.why_not = "it launches no kernel when it runs again in another process"
            return
        explored.is_interpreted = unchanged.audited[0].target.mode is not Mode.GPU
        neighbourhood = Neighbourhood(test.values, function.listed, unchanged.workload, seed, explored.is_interpreted)
        tries = max(LEAST_TRIES, min(USUAL_TRIES, TRIES_OF_A_FUNCTION // (function.tests.index(explored) + 1)))
        explored.neighbours = neighbourhood.neighbours[: None if self._terms.seconds else tries]
        explored.judge = NeighbourJudge(test, unchanged, neighbourhood)
        spare = SPARE_SECONDS if explored.is_interpreted else SPARE_SECONDS_ON_A_GPU
        explored.seconds_for_a_run = spare + SLOWEST * unchanged.seconds

    def _try(self, explored: ExploredTest, index: int) -> Steps[None]:
        assert explored.judge
        moves = explored.neighbours[index].moves
        verdict = explored.verdicts[index] = yield from explored.judge.verdict(moves)
        hangs = sorted(number for number, each in explored.verdicts.items() if each is Dismissal.TIMED_OUT)
        if len(hangs) >= MOST_HANGS:
            explored.end_at(hangs[MOST_HANGS - 1])
        if isinstance(verdict, Discovery) and not self._terms.is_expected(explored.test, verdict):
            explored.end_at(index)
            yield from self._shrink(explored, index, verdict)

    def _shrink(self, explored: ExploredTest, index: int, found: Discovery) -> Steps[None]:
        """Towards the listed parameters, while the same line is at fault."""
        assert explored.judge
        candidates = list(explored.judge.neighbourhood.nearer(explored.neighbours[index].moves))
        for _ in range(_MOST_SHRINKS):
            if not candidates or explored.last != index or time.monotonic() >= self._end:
                return
            verdict = yield from explored.judge.verdict(moves := candidates.pop(0))
            if not isinstance(verdict, Discovery) or verdict.place != found.place:
                continue
            if not self._terms.is_expected(explored.test, verdict):
                explored.verdicts[index] = verdict
                candidates = list(explored.judge.neighbourhood.nearer(moves))
