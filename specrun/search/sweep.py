"""Runs a case at each size of its schedule, up to the first that fails. Each is judged as if the spec listed it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import replace

from specrun.conditions.domain import Domain, Point, describe_sizes
from specrun.conditions.rules import applying, covering, first_applying, outcome_by_skip, with_xfail
from specrun.model.case import Case, Resize, Resized, WaiveRule
from specrun.model.checks import Level
from specrun.model.generators import INVALID_SIZES
from specrun.model.notes import Advice, NotChecked, distinct
from specrun.model.outcome import Outcome, Verdict
from specrun.model.record import fingerprint
from specrun.model.settings import Settings
from specrun.model.signals import SpecError
from specrun.model.sizes import SIZES_CHECK, Sizes, Workload
from specrun.model.target import Mode, Target
from specrun.search.overtime import RunCase, failed_at, made_up_for
from specrun.search.schedule import Schedule, SizeTrial, growth

REMEMBERED = 10_000
LONGER = 10  # times the entry's `timeout`, at most
_RIGHT = (Verdict.PASSED, Verdict.COMPILED)

Foresee = Callable[[list[Case]], AbstractContextManager[object]]  # compiles the cases ahead, until it is left


class Sweeper:
    """Cases that differ only in a varied axis meet at the same sizes, so what passed is remembered."""

    def __init__(self, settings: Settings, foresee: Foresee | None = None) -> None:
        self.settings, self.foresee = settings, foresee
        self._passed: dict[tuple[object, ...], Outcome] = {}

    def finish(self, case: Case, resize: Resize | None, outcome: Outcome, target: Target, run: RunCase) -> Outcome:
        """The case's last outcome, from the one at its listed sizes. `run` knows nothing of skip and xfail."""
        outcome = made_up_for(case, resize, outcome, target, run)
        if not (case.vary and resize and outcome.verdict in _RIGHT and self.settings.level.includes(Level.STANDARD)):
            return with_xfail(outcome, case, target)
        if first_applying(case.raises, case, target):  # its listed size may be just what is refused
            return with_xfail(outcome, case, target)
        if waiver := _waiver(case, target):
            return with_xfail(replace(outcome, waived=(*outcome.waived, (SIZES_CHECK, waiver.reason))), case, target)
        try:
            return _Sweep(self, case, resize, outcome, target, run).outcome()
        except SpecError as error:
            return replace(outcome, verdict=Verdict.ERROR, findings=(error.finding,))

    def run_once(self, case: Case, run: RunCase) -> Outcome:
        key = (case.at, case.name, fingerprint(tuple(case.axes.items())), case.level)
        if known := self._passed.get(key):
            return known
        outcome = run(case)
        if outcome.verdict in _RIGHT:
            if len(self._passed) >= REMEMBERED:
                self._passed.clear()
            self._passed[key] = Outcome(outcome.verdict, unchecked=outcome.unchecked, workload=outcome.workload)
        return outcome


class _Sweep:
    def __init__(
        self, sweeper: Sweeper, case: Case, resize: Resize, first: Outcome, target: Target, run: RunCase
    ) -> None:
        self._sweeper, self._case, self._resize, self._target, self._run = sweeper, case, resize, target, run
        self._total = first
        self._passed: set[Point] = set()
        self._domain = Domain(case.vary, {**target.names, **case.axes})
        level, seed = sweeper.settings.level, sweeper.settings.seed
        self._schedule = Schedule(case, self._domain, first.workload or Workload(), level, target.mode, seed)

    def outcome(self) -> Outcome:
        foresee = self._sweeper.foresee if self._target.mode is Mode.GPU else None
        with ExitStack() as compilers:
            for trial in self._schedule:
                misses = self._total.cache_misses
                if failure := self._failure(trial):
                    return failure
                if foresee and self._total.cache_misses > misses:  # so other sizes do need other binaries
                    compilers.enter_context(foresee(self._coming()))
                    foresee = None
        for index, each in enumerate(self._case.vary):
            reached = {point[index] for point in self._schedule.tried}
            if any(point[index] > max(reached) for point in self._schedule.too_large):
                self._not_checked(
                    "too-large", f"{each.name} above {max(reached)}, which is too much work for this target"
                )
            elif len(reached) == 1:
                self._not_checked("no-other-size", f"no other size of {each.name} was found that meets the conditions")
        return with_xfail(replace(self._total, sizes_passed=len(self._passed)), self._case, self._target)

    def _coming(self) -> list[Case]:
        cases = []
        for trial in self._schedule.coming():
            with suppress(SpecError):  # which its own turn reports
                cases.append(self._prepared(self._resize(self._domain.sizes(trial.point)).case, trial))
        return cases

    def _failure(self, trial: SizeTrial) -> Outcome | None:
        sizes = self._domain.sizes(trial.point)
        try:
            resized = self._resize(sizes)
        except SpecError as error:
            raise SpecError(f"{error}; at {describe_sizes(sizes)}, from vary", error.finding.at) from None
        case, target = resized.case, self._target
        outcome = outcome_by_skip(case, target)
        if outcome is None:
            if waiver := _waiver(case, target):
                waived = dict(self._total.waived) | {SIZES_CHECK: waiver.reason}
                self._total = replace(self._total, waived=tuple(waived.items()))
                return None
            outcome = self._sweeper.run_once(self._prepared(case, trial), self._run)
        self._add(outcome, trial)
        if outcome.out_of_memory or outcome.verdict is Verdict.SKIPPED:
            why = "memory is short" if outcome.out_of_memory else outcome.reason
            self._not_checked("sizes-skipped", f"some were skipped: {why}")
            return None
        if any(finding.code == INVALID_SIZES for finding in outcome.findings):
            self._not_checked("sizes-skipped", "some were skipped: the generators have no valid values for them")
            return None
        if outcome.proves_nothing:
            self._not_checked("sizes-prove-nothing", "some leave nothing to compare, or the kernels nothing to do")
            return None
        if not outcome.verdict.is_failure:
            self._passed.add(trial.point)
            return None
        failure = self._reported(outcome, resized, sizes)
        is_listed_as_failing = covering(applying(self._case.xfail, self._case, target), failure)
        if not is_listed_as_failing and (known := with_xfail(failure, case, target)).verdict is Verdict.XFAILED:
            # These must not hide what else fails.
            self._not_checked("sizes-known-to-fail", f"some are known to fail: {known.reason}")
            return None
        return with_xfail(failure, self._case, target)

    def _prepared(self, case: Case, trial: SizeTrial) -> Case:
        # A tight `timeout` was meant for the listed size.
        longer = min(case.timeout * min(growth(self._domain.listed, trial.point), LONGER), Case.timeout)
        return replace(case, timeout=max(case.timeout, longer), level=None if trial.probed else Level.BASIC)

    def _add(self, outcome: Outcome, trial: SizeTrial) -> None:
        if outcome.workload:
            self._schedule.note(trial.point, outcome.workload)
        unchecked = tuple(dict.fromkeys((*self._total.unchecked, *outcome.unchecked)))
        self._total = replace(self._total.with_costs_of(outcome), unchecked=unchecked)

    def _not_checked(self, code: str, why: str) -> None:
        gap = NotChecked(code, f"{SIZES_CHECK}: {why}", check=SIZES_CHECK)
        self._total = replace(self._total, unchecked=distinct((*self._total.unchecked, gap)))

    def _reported(self, outcome: Outcome, resized: Resized, sizes: Sizes) -> Outcome:
        hint = Advice("narrow-vary", "if that size is not valid, narrow `vary`")
        failure = failed_at(outcome, sizes, resized, "from vary", hint)
        return replace(failure, waived=self._total.waived, **self._total.costs)


def _waiver(case: Case, target: Target) -> WaiveRule | None:
    return next((rule for rule in applying(case.waive, case, target) if SIZES_CHECK in rule.checks), None)
