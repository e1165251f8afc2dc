"""The search around a case that passes, for a neighbour that fails.

A neighbour is a *path*: a few steps, each of which changes one thing. The search has three parts.

1. **Single steps**, the likeliest first. Most faults need only one.
2. **Paths of steps that passed alone.** A path that reached a new side of a branch, a mask or a loop is likelier to be
   extended, as in a coverage-guided fuzzer.
3. **A closer look** at the few paths that together reach all the new code, with every check of the level.

A path that fails is only a suspect. Steps are dropped while it still fails, so that each one left is needed. Then each
is held against the run that lacks it (`preconditions.py`). What is still blamed is shrunk, and run once more.

What must hold:

- **The order depends on the seed and on outcomes, never on time or on the number of cores.** Runs are asked for in
  batches, and their outcomes are taken in order. The clock can only cut the search short.
- **A finding is a case that was seen to fail twice**, beside one that differs by a single step and passes.
- **What was held back is said.** A precondition that was assumed is reported as not checked.
"""

import math
import random
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple, Protocol

from specrun.conditions.domain import Domain, Point
from specrun.model.case import Case
from specrun.model.change import Labels
from specrun.model.exploring import EXPLORE_CHECK, Explored, Move
from specrun.model.notes import Advice, NotChecked
from specrun.model.outcome import OWN_FAILURE, Kind, Outcome, Verdict
from specrun.model.sizes import Range
from specrun.search.budget import Share
from specrun.search.neighbours import Neighbour
from specrun.search.paths import Paths, smaller_step
from specrun.search.preconditions import Suspicion
from specrun.search.sightings import Sighting
from specrun.search.smaller import SizeSearch, is_same_failure
from specrun.search.steps import Route, Step, described, neighbour_at, size_ranges, size_step
from specrun.search.tensor_steps import GROWTH

# The usual work of one search, in runs. A refused one counts a quarter, and a long interpreted one as several.
SINGLE_RUNS, COMBINED_RUNS = 88, 32
REFUSED, ACCESSES_PER_RUN = 0.25, 400
BATCH = 8
CLOSER_LOOKS = 3
SHRINKING_RUNS = 16


class Visit(NamedTuple):
    """One run that the search asks for."""

    path: Route
    neighbour: Neighbour
    start: Sighting | None  # of the listed case; None asks for its survey
    is_close: bool = False  # with every check of the level, and every autotune config
    is_last: bool = False  # it confirms a finding, so nothing that earlier runs left behind may bear on it

    @property
    def configs(self) -> Labels:
        """One is enough until a closer look: tuning would launch them all, several times."""
        return self.start.survey.configs if self.start and self.start.survey and not self.is_close else ()


class Terrain(Protocol):
    """A spec's case or a function, as the search sees it."""

    case: Case
    usual_values: str  # of an open float input
    is_spoilt: bool  # a device fault has ended the only process that can run it

    def allows(self, path: Route, neighbour: Neighbour) -> bool:
        """Whether the author has not ruled it out."""

    def outcomes(self, visits: Sequence[Visit]) -> Generator[Outcome, None, None]:
        """In order, each with a `Sighting` as its workload. A refusal is `skipped` without a reason.

        Closing it drops the rest.
        """


class Found(NamedTuple):
    base: Route  # which made a large case smaller
    path: Route
    outcome: Outcome

    def reported(self, hints: Sequence[Advice]) -> Outcome:
        first, *rest = self.outcome.findings
        base = (step for step in self.base if all(step.target != each.target for each in self.path))
        message = f"{first.message}; with {described((*base, *self.path))}, from exploring"
        # A comparison's hints are about the tolerance, and this error is beyond any.
        first = replace(first, message=message, hints=(*(() if first.kind is Kind.VALUES else first.hints), *hints))
        return replace(self.outcome, findings=(first, *rest))


class _Ended(Exception):
    def __init__(self, found: Found | None) -> None:
        self.found = found


class Explorer:
    def __init__(self, terrain: Terrain, share: Share, seed: int) -> None:
        self._terrain, self._share, self._case = terrain, share, terrain.case
        self._chance = random.Random(terrain.case.seed_under(seed))
        self._outcomes: dict[tuple[frozenset[Step], bool], Outcome] = {}
        self._effort = 0.0
        self._start = Sighting()
        self._found: Found | None = None
        self._base: Route = ()
        self._listed = 0  # sides of branches, masks and loops that the listed case reaches
        self._reached: set[object] = set()
        self.gaps: list[NotChecked] = []

    @property
    def explored(self) -> Explored:
        outcomes = [each for (path, is_close), each in self._outcomes.items() if path and not is_close]
        blamed = [
            each for each in outcomes if self._found and each.findings and is_same_failure(self._found.outcome, each)
        ]
        refused = sum(not _passes(each) for each in outcomes) - len(blamed)
        return Explored(int(bool(outcomes)), len(outcomes), refused, self._listed, len(self._reached))

    def run(self, remembered: Sequence[Sequence[object]] = ()) -> Found | None:
        """`remembered` is a path that failed in an earlier run, as `Paths.stored` gave it."""
        first = self._alone(Visit((), Neighbour(), None))
        if not _passes(first) or not _sighting(first).survey:
            why = first.findings[0].message if first.findings else first.reason
            self._not_checked("not-explored", f"nothing, since {why}")
            return None
        self._reached |= _sighting(first).coverage
        self._listed = len(self._reached)
        first = self._made_small(first)
        self._start, self._outcomes[frozenset(), False] = _sighting(first), first
        self._reached |= self._start.coverage
        self._paths = Paths(self._case, self._start, self._terrain.usual_values, self._chance)
        try:
            if path := self._paths.restored(remembered):
                self._try([path], has_time=True)
                self._try([path], is_close=True, has_time=True)
            self._search()
        except _Ended as ended:
            self._found = ended.found
        return self._found

    def _made_small(self, outcome: Outcome) -> Outcome:
        """A large case would allow only a few tries, so the search starts from a smaller one that passes too."""
        survey = _sighting(outcome).survey
        assert survey
        for size in sorted(size_ranges(self._case, survey), key=lambda each: -each.high):
            if not (step := smaller_step(size, _sighting(outcome))):
                continue
            neighbour = neighbour_at(self._terrain.case, (*self._base, step))
            if self._terrain.allows((step,), neighbour) and _passes(small := self._alone(Visit((), neighbour, None))):
                self._base, outcome = (*self._base, step), small
                self._case = replace(self._case, axes={**self._case.axes, **neighbour.axes})
        return outcome

    def _neighbour(self, path: Route) -> Neighbour:
        return neighbour_at(self._terrain.case, (*self._base, *path))

    def _search(self) -> None:
        paths = self._paths
        self._try(paths.near_singles(), until=0.85 * SINGLE_RUNS)
        self._try(paths.far_reaching_singles(), until=SINGLE_RUNS)
        until = self._effort + COMBINED_RUNS
        self._try(paths.sweeping(), until=until)
        while self._effort < until and self._try(paths.mixed(BATCH), until=until):
            pass
        self._try(paths.covering(CLOSER_LOOKS), is_close=True)
        self._try(
            paths.past_int32()
        )  # last, since most kernels that take strides fail there, which would hide the rest
        if self._share.is_open_ended:
            self._try(paths.near_singles())
            self._try(paths.far_reaching_singles())
            while self._try([*paths.random_sizes(), *paths.mixed(BATCH)]):
                self._try(paths.covering(1), is_close=True)

    def _try(
        self, paths: Iterable[Route], *, until: float = math.inf, is_close: bool = False, has_time: bool = False
    ) -> bool:
        """Whether it had any to try. Raises `_Ended` on a finding, and when the time is spent."""
        fresh = {frozenset(path): path for path in paths if (frozenset(path), is_close) not in self._outcomes}
        visits = [each for path in fresh.values() if (each := self._visit(path, is_close))]
        with closing(self._terrain.outcomes(visits)) as outcomes:
            for visit in visits:
                if self._effort >= until:
                    break
                if self._share.is_spent and not has_time:
                    if not self._share.is_open_ended:
                        self._not_checked("no-time", "only in part, for lack of time; --spec-explore-time gives more")
                    raise _Ended(None)
                if _is_suspect(self._noted(visit, next(outcomes))) and (
                    found := self._finding_in(visit.path, is_close)
                ):
                    raise _Ended(found)
        return bool(fresh)

    def _visit(self, path: Route, is_close: bool = False) -> Visit | None:
        neighbour = self._neighbour(path)
        if self._terrain.allows(path, neighbour):
            return Visit(path, neighbour, self._start, is_close)
        self._paths.note(path, None)
        return None

    def _noted(self, visit: Visit, outcome: Outcome) -> Outcome:
        self._outcomes[frozenset(visit.path), visit.is_close] = outcome
        seen = _sighting(outcome)
        if not visit.is_close:
            is_refused = outcome.verdict is Verdict.SKIPPED
            self._effort += (
                REFUSED if is_refused else max(1, seen.accesses / max(ACCESSES_PER_RUN, self._start.accesses))
            )
            self._paths.note(visit.path, seen if _passes(outcome) else None)
            self._reached |= seen.coverage
        if outcome.findings and outcome.findings[0].code == OWN_FAILURE:
            self._not_checked("own-failure", f"not every neighbour: {outcome.findings[0].message}")
        elif outcome.verdict is Verdict.TIMEOUT:
            self._not_checked("too-slow", "not those neighbours that took too long")
        elif outcome.out_of_memory or (outcome.reason and not _passes(outcome)):
            self._not_checked("neighbours-skipped", f"not every neighbour: {outcome.reason or 'memory is short'}")
        return outcome

    def _outcome(self, path: Route, is_close: bool = False) -> Outcome:
        if known := self._outcomes.get((frozenset(path), is_close and bool(path))):
            return known
        visit = self._visit(path, is_close)
        return self._noted(visit, self._alone(visit)) if visit else Outcome(Verdict.SKIPPED)

    def _alone(self, visit: Visit) -> Outcome:
        with closing(self._terrain.outcomes([visit])) as outcomes:
            return next(outcomes)

    def _finding_in(self, path: Route, is_close: bool) -> Found | None:
        outcome = self._outcome(path, is_close)
        if self._terrain.is_spoilt:
            return Found(self._base, path, outcome)
        for step in path:
            if _is_suspect(self._outcome(rest := _without(path, step), is_close)):
                path = rest
        if not self._is_blamed(path, is_close):
            return None
        path = self._shrunk(path, is_close)
        visit = Visit(path, self._neighbour(path), self._start, is_close, is_last=True)
        again = self._alone(visit)
        if _fails_again(self._outcome(path, is_close), again):
            return Found(self._base, path, again)
        self._not_checked("not-confirmed", f"a failure with {path[-1].words} did not show again")
        return None

    def _is_blamed(self, path: Route, is_close: bool) -> bool:
        assert self._start.survey
        finding, failed = self._outcome(path, is_close).findings[0], _sighting(self._outcome(path))
        for step in path:
            rest = _without(path, step)
            if step.control and not _passes(self._outcome((*rest, _control_of(step, step.control)))):
                return False
            lacking = self._outcome(rest)
            passed = _sighting(lacking) if _passes(lacking) else self._start
            together, is_free = self._together(step), step.move is Move.ARGUMENT and self._paths.is_free(step)
            is_followed = self._paths.reaches_the_launch(step)
            suspicion = Suspicion(
                self._case, self._start.survey, step, finding, failed, passed, together, is_free, is_followed
            )
            if (words := suspicion.precondition()) is not None:
                if words:
                    self._not_checked("precondition", f"only {words}")
                return False
        return True

    def _together(self, step: Step) -> Sighting | None:
        assert self._start.survey
        for size in size_ranges(self._case, self._start.survey) if step.move is Move.SHAPE else ():
            if size.name == step.new:
                return _sighting(self._outcome((size_step(size, size.high + GROWTH),)))
        return None

    def _shrunk(self, path: Route, is_close: bool) -> Route:
        sized = [step for step in path if step.move is Move.SIZE and step.new > 1]
        first, best, runs = self._outcome(path, is_close), path, 0

        def fails(point: Point) -> bool:
            nonlocal best, runs
            ranges = [Range(step.name, 1, step.old, dimension=step.dimension) for step in sized]
            smaller = dict(zip(sized, map(size_step, ranges, point), strict=True))
            if runs >= SHRINKING_RUNS or any(step.new == step.old for step in smaller.values()):
                return False
            runs += 1
            outcome = self._outcome(tried := tuple(smaller.get(step, step) for step in path), is_close)
            if _is_suspect(outcome) and is_same_failure(first, outcome) and self._is_blamed(tried, is_close):
                best = tried
            return best is tried

        start = {str(place): step.new for place, step in enumerate(sized)}
        domain = Domain([Range(name, 1, size) for name, size in start.items()], start)
        gaps = list(self.gaps)
        SizeSearch(domain, domain.listed, self._start.blocks, fails).run()
        self.gaps = gaps
        return best

    def _not_checked(self, code: str, words: str) -> None:
        if (gap := NotChecked(code, f"explored {words}", check=EXPLORE_CHECK)) not in self.gaps:
            self.gaps.append(gap)


def _passes(outcome: Outcome) -> bool:
    return outcome.verdict is Verdict.PASSED


def _is_suspect(outcome: Outcome) -> bool:
    """An error of the spec is the reference's refusal, and a run that is too slow may merely be too large."""
    if outcome.verdict not in (Verdict.FAILED, Verdict.CRASHED) or outcome.out_of_memory or outcome.proves_nothing:
        return False
    return not outcome.reason and not outcome.findings[0].is_refusal and outcome.findings[0].kind is not Kind.SPEC


def _fails_again(first: Outcome, again: Outcome) -> bool:
    """On a GPU one wild address faults or gives wrong values, by what happens to be mapped there."""
    if _is_suspect(again) and Verdict.CRASHED in (first.verdict, again.verdict):
        return True
    return bool(again.findings) and is_same_failure(first, again)


def _sighting(outcome: Outcome) -> Sighting:
    return outcome.workload if isinstance(outcome.workload, Sighting) else Sighting()


def _without(path: Route, step: Step) -> Route:
    return tuple(each for each in path if each != step)


def _control_of(step: Step, change: Neighbour) -> Step:
    return replace(step, words=f"the control of {change.tensors}", change=change, control=None, is_control=True)
