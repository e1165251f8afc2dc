"""The steps of shrinking. Each keeps a change only if the case still fails in the same way."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from specrun.conditions.domain import Domain, Point
from specrun.model.case import Case, Role
from specrun.model.checks import CHECKS, Level
from specrun.model.outcome import Finding, Kind, Outcome, Verdict
from specrun.model.sizes import Range
from specrun.tools.shrink.drafts import Draft, Drafter, NoSuchCase, Written
from specrun.tools.shrink.sizes import SizeSearch

SIMPLE_VALUES = (1, "arange() % 8", "integers(0, 8)")  # the simplest first; every dtype holds them exactly
SHORTEST_DEADLINE = 30.0  # seconds, for an attempt that hangs where the first failure did not


class OutOfTime(Exception):
    pass


@dataclass(frozen=True)
class Attempt:
    draft: Draft
    written: Written
    outcome: Outcome


class Shrinker:
    """`best` is always an entry that was seen to fail, so the search may be cut short at any moment."""

    def __init__(
        self,
        drafter: Drafter,
        failure: Outcome,
        run: Callable[[Case], Outcome],
        seconds: float,
        show: Callable[[Attempt], None],
    ) -> None:
        self._drafter, self._failure, self._run, self._show = drafter, failure, run, show
        self._seconds, self._deadline = seconds, float("inf")
        self._level: Level | None = None
        self.best: Attempt | None = None
        self.runs = 0

    def start(self, names: Sequence[str]) -> bool:
        """A case's data come from its id, and a failure may need luck with them. Raises `NoSuchCase`."""
        drafts = [Draft(name, self._failure.sizes or {}) for name in names]
        self._drafter.written(drafts[0])
        started = any(map(self._fails, drafts))
        self._deadline = time.monotonic() + self._seconds
        return started

    def shrink(self, domain: Domain, start: Point, level: Level) -> None:
        """Raises `OutOfTime`. Fewer runs in each attempt make the search for sizes quicker, so that comes first."""
        self._one_config()
        self._one_probe(level)
        blocks = self._failure.workload.blocks if self._failure.workload else ()

        def fails_at(point: Point) -> bool:
            return self._fails(replace(self._draft, sizes=domain.sizes(point)))

        SizeSearch(domain, start, blocks, fails_at).run()
        self._stated_inputs()
        self._simpler_values()

    @property
    def _attempt(self) -> Attempt:
        assert self.best
        return self.best

    @property
    def _draft(self) -> Draft:
        return self._attempt.draft

    def _one_config(self) -> None:
        change = self._attempt.outcome.findings[0].change
        if change and change.config:
            self._fails(replace(self._draft, config=change.config))

    def _one_probe(self, level: Level) -> None:
        if self._fails_unprobed(self._draft):
            return
        basic = {check.name for check in CHECKS if check.level is Level.BASIC}
        probes = dict.fromkeys(each.name for each in CHECKS if level.includes(each.level) and each.name not in basic)
        # A crash names no check, so each probe may be the one.
        for kept in dict.fromkeys((self._attempt.outcome.findings[0].check, *probes)):
            if self._fails(replace(self._draft, waived=tuple(name for name in probes if name != kept))):
                return

    def _stated_inputs(self) -> None:
        """An entry that states a probe's inputs needs no probe.

        This waits for the sizes: only the probe knows which errors any kernel would make on such inputs.
        """
        change = self._attempt.outcome.findings[0].change
        if change and (probe := change.probe):
            draft = replace(self._draft, waived=())
            for key, fields in (("values", probe.values), ("layout", probe.layouts)):
                for tensor, text in fields:
                    draft = draft.with_field(tensor, key, text)
            self._fails_unprobed(draft)

    def _fails_unprobed(self, draft: Draft) -> bool:
        """If so, later attempts make only the basic checks too."""
        self._level = Level.BASIC
        if not (fails := self._fails(draft)):
            self._level = None
        return fails

    def _simpler_values(self) -> None:
        """Values that the spec gives are a domain, outside of which any failure would mean nothing."""
        for tensor in self._attempt.written.case.tensors:
            is_open = tensor.values is None or "values" in self._draft.tensors.get(tensor.name, ())
            if is_open and tensor.role in (Role.IN, Role.INOUT):
                any(self._fails(self._draft.with_field(tensor.name, "values", simple)) for simple in SIMPLE_VALUES)

    def _fails(self, draft: Draft) -> bool:
        try:
            written = self._drafter.written(draft)
        except NoSuchCase:
            return False
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise OutOfTime
        timeout = self._timeout(written.case)
        outcome = self._run(replace(written.case, timeout=min(timeout, left), level=self._level))
        self.runs += 1
        if left < timeout and any(finding.kind is Kind.DEADLINE for finding in outcome.findings):
            raise OutOfTime
        if not is_same_failure(self._failure, outcome):
            return False
        self.best = Attempt(draft, written, outcome)
        self._show(self.best)
        return True

    def _timeout(self, case: Case) -> float:
        if self.best is None or self._failure.verdict is Verdict.TIMEOUT:
            return case.timeout
        return min(case.timeout, max(SHORTEST_DEADLINE, 10 * self._failure.seconds))


def is_same_failure(first: Outcome, other: Outcome) -> bool:
    return first.verdict is other.verdict and _essence(first.findings[0]) in map(_essence, other.findings)


def _essence(finding: Finding) -> tuple[object, ...]:
    """What stays as sizes and values change: the kind, the output, and of an error its type and its line."""
    if finding.kind in (Kind.EXCEPTION, Kind.SPEC):
        return finding.kind, re.split(r"[:;]", finding.message)[0], finding.at
    return finding.kind, finding.output, finding.at if finding.kind is Kind.ASSERT else None


def named_ranges(case: Case, lowest: dict[str, int]) -> list[Range]:
    """The case's own ranges, and for each named axis one that reaches from its lowest size to the listed one."""
    ranges = [replace(each, low=lowest[each.axis]) if each.axis in lowest else each for each in case.vary]
    ranges = [replace(each, low=each.low + -each.low % each.step) for each in ranges]
    for axis in sorted(lowest.keys() - {each.axis for each in case.vary}):
        value = case.axes[axis]
        if isinstance(value, tuple):
            ranges += [Range(axis, lowest[axis], size, dimension=dimension) for dimension, size in enumerate(value)]
        elif isinstance(value, int):
            ranges.append(Range(axis, lowest[axis], value))
    return ranges
