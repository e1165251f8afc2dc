"""From a case that fails to the smallest that fails in the same way. Each step keeps a change only if it still does."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from specrun.conditions.domain import Domain, Point
from specrun.model.case import Case, Role
from specrun.model.change import joined
from specrun.model.checks import CHECKS, Level
from specrun.model.outcome import Kind, Outcome, Verdict
from specrun.search.entries import Entries, NoSuchCase, OneCase
from specrun.search.neighbours import Neighbour
from specrun.search.smaller import SizeSearch, is_same_failure

SIMPLE_VALUES = (1, "arange() % 8", "integers(0, 8)")  # the simplest first; every dtype holds them exactly
SHORTEST_DEADLINE = 30.0  # seconds, for an attempt that hangs where the first failure did not


class BudgetSpent(Exception):
    pass


@dataclass(frozen=True)
class Attempt:
    neighbour: Neighbour
    written: OneCase
    outcome: Outcome


class Shrinker:
    """`best` is always an entry that was seen to fail, so the search may be cut short at any moment."""

    def __init__(
        self,
        entries: Entries,
        failure: Outcome,
        run: Callable[[Case], Outcome],
        seconds: float,
        show: Callable[[Attempt], None],
    ) -> None:
        self._entries, self._failure, self._run, self._show = entries, failure, run, show
        self._seconds, self._deadline = seconds, float("inf")
        self._level: Level | None = None
        self._name = ""  # of the entry
        self._first = Neighbour()
        self.best: Attempt | None = None
        self.runs = 0

    def start(self, names: Sequence[str], first: Neighbour) -> bool:
        """A case's data come from its id, and a failure may need luck with them. Raises `NoSuchCase`."""
        self._first = first
        self._entries.alone(names[0], first)
        for name in names:
            self._name = name
            if self._fails(first):
                self._deadline = time.monotonic() + self._seconds
                return True
        return False

    def shrink(self, domain: Domain, start: Point, level: Level) -> None:
        """Raises `BudgetSpent`. Fewer runs in each attempt make the search for sizes quicker, so that comes first."""
        self._one_config()
        self._one_probe(level)
        blocks = self._failure.workload.blocks if self._failure.workload else ()
        ranged = {each.axis for each in domain.ranges}
        kept = {name: value for name, value in self._first.axes.items() if name not in ranged}

        def fails_at(point: Point) -> bool:
            return self._fails(replace(self._neighbour, axes={**kept, **domain.sizes(point)}))

        SizeSearch(domain, start, blocks, fails_at).run()
        self._stated_inputs()
        self._simpler_values()

    @property
    def _attempt(self) -> Attempt:
        assert self.best
        return self.best

    @property
    def _neighbour(self) -> Neighbour:
        return self._attempt.neighbour

    def _one_config(self) -> None:
        change = self._attempt.outcome.findings[0].change
        if change and change.configs:
            self._fails(replace(self._neighbour, config=joined(change.configs)))

    def _one_probe(self, level: Level) -> None:
        if self._fails_unprobed(self._neighbour):
            return
        basic = {check.name for check in CHECKS if check.level is Level.BASIC}
        probes = dict.fromkeys(each.name for each in CHECKS if level.includes(each.level) and each.name not in basic)
        # A crash names no check, so each probe may be the one.
        for kept in dict.fromkeys((self._attempt.outcome.findings[0].check, *probes)):
            if self._fails(replace(self._neighbour, waived=tuple(name for name in probes if name != kept))):
                return

    def _stated_inputs(self) -> None:
        """An entry that states a probe's inputs needs no probe.

        This waits for the sizes: only the probe knows which errors any kernel would make on such inputs.
        """
        change = self._attempt.outcome.findings[0].change
        if change and (probe := change.probe) and not probe.stale:
            neighbour = replace(self._neighbour, waived=())
            for key, fields in (("values", probe.values), ("layout", probe.layouts)):
                for tensor, text in fields:
                    neighbour = neighbour.with_field(tensor, key, text)
            self._fails_unprobed(neighbour)

    def _fails_unprobed(self, neighbour: Neighbour) -> bool:
        """If so, later attempts make only the basic checks too."""
        self._level = Level.BASIC
        if not (fails := self._fails(neighbour)):
            self._level = None
        return fails

    def _simpler_values(self) -> None:
        """Values that the spec gives are a domain, outside of which any failure would mean nothing."""
        for tensor in self._attempt.written.case.tensors:
            is_open = tensor.values is None or "values" in self._neighbour.tensors.get(tensor.name, ())
            is_planted = "values" in self._first.tensors.get(tensor.name, ())
            if is_open and not is_planted and tensor.role in (Role.IN, Role.INOUT):
                any(self._fails(self._neighbour.with_field(tensor.name, "values", simple)) for simple in SIMPLE_VALUES)

    def _fails(self, neighbour: Neighbour) -> bool:
        try:
            written = self._entries.alone(self._name, neighbour)
        except NoSuchCase:
            return False
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise BudgetSpent
        timeout = self._timeout(written.case)
        outcome = self._run(replace(written.case, timeout=min(timeout, left), level=self._level))
        self.runs += 1
        if left < timeout and any(finding.kind is Kind.DEADLINE for finding in outcome.findings):
            raise BudgetSpent
        if not is_same_failure(self._failure, outcome):
            return False
        self.best = Attempt(neighbour, written, outcome)
        self._show(self.best)
        return True

    def _timeout(self, case: Case) -> float:
        if self.best is None or self._failure.verdict is Verdict.TIMEOUT:
            return case.timeout
        return min(case.timeout, max(SHORTEST_DEADLINE, 10 * self._failure.seconds))
