"""Explores a spec's case through the pool, and words what it finds in the keys of the spec."""

import hashlib
import json
import uuid
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from specrun.conditions.domain import Domain
from specrun.conditions.language import ConditionError, holds
from specrun.conditions.rules import applying, first_applying, with_xfail
from specrun.model.case import Case
from specrun.model.exploring import EXPLORE_CHECK, Move
from specrun.model.notes import Advice, NotChecked
from specrun.model.outcome import Kind, Outcome, Verdict
from specrun.model.settings import Settings
from specrun.model.signals import SpecError
from specrun.model.target import Mode, Target
from specrun.pool.backlog import Job
from specrun.pool.in_process import InProcess
from specrun.pool.pool import Pool
from specrun.pool.processes import Meanwhile
from specrun.search.budget import TimeBudget
from specrun.search.entries import Entries, NoSuchCase, one_line
from specrun.search.explorer import Explorer, Found, Visit
from specrun.search.neighbours import Neighbour
from specrun.search.paths import Paths
from specrun.search.steps import Route, Step, neighbour_at, waiving_names
from specrun.spec import CaseRef
from specrun.spec.yaml.writer import Verbatim
from specrun.subjects.context import Context
from specrun.tools.dependencies import may_keep_state
from specrun.util.files import write_whole

SHORTEST_DEADLINE, SLOWER = 60.0, 20  # for one neighbour: seconds, and times those of the listed case

RunJobs = Callable[[Sequence[Job]], Generator[Outcome, None, None]]


class Exploration(NamedTuple):
    outcome: Outcome
    neighbour: Neighbour | None = None  # that failed


def explored(
    ref: CaseRef,
    case: Case,
    outcome: Outcome,
    pool: Pool | InProcess,
    settings: Settings,
    budget: TimeBudget,
    meanwhile: Meanwhile | None = None,
) -> Exploration:
    """The case's last outcome, from that of its listed inputs. `case` may have more rules than `ref` gives it."""
    target, seconds = outcome.target, budget.next_seconds()
    is_expected_to_fail = any(finding.kind is Kind.UNEXPECTED_PASS for finding in outcome.findings)
    passed = outcome.verdict in (Verdict.PASSED, Verdict.COMPILED) or is_expected_to_fail
    if not target or not passed or first_applying(case.raises, case, target):
        return Exploration(outcome)
    if target.mode is Mode.COMPILE:
        return _not_checked("not-explored", outcome, "explored nothing, since this target only compiles")
    waivers = (rule for rule in applying(case.waive, case, target) if EXPLORE_CHECK in rule.checks and not rule.when)
    if waiver := next(waivers, None):
        return Exploration(replace(outcome, waived=(*outcome.waived, (EXPLORE_CHECK, waiver.reason))))
    memory = _Memory(settings.work_folder, ref)
    if not (remembered := memory.read()) and not seconds:
        return _not_checked("no-time", outcome, "explored nothing, for lack of time; --spec-explore-time gives more")
    run = partial(pool.run_first, meanwhile=meanwhile)
    terrain = _Entry(ref, case, target, run, max(SHORTEST_DEADLINE, SLOWER * outcome.seconds))
    with pool.reserved(), budget.spending(seconds) as share:
        explorer = Explorer(terrain, share, settings.seed)
        found = explorer.run(remembered)
    if found:
        memory.write(found.path)
        outcome = replace(with_xfail(terrain.reported(found), case, target), waived=outcome.waived)
    else:
        waived = {**dict(outcome.waived), **terrain.waived}
        outcome = replace(outcome, unchecked=(*outcome.unchecked, *explorer.gaps), waived=tuple(waived.items()))
    neighbour = neighbour_at(case, (*found.base, *found.path)) if found else None
    return Exploration(replace(outcome, explored=explorer.explored), neighbour)


def _not_checked(code: str, outcome: Outcome, text: str) -> Exploration:
    gap = NotChecked(code, text, check=EXPLORE_CHECK)
    return Exploration(replace(outcome, unchecked=(*outcome.unchecked, gap)))


def _judged(visit: Visit, case: Case, context: Context) -> Outcome:
    from specrun.tools.explore.in_child import neighbour_outcome  # the caller's process imports no torch

    return neighbour_outcome(visit, case, context)


class _Entry:
    usual_values, is_spoilt = "normal()", False

    def __init__(self, ref: CaseRef, case: Case, target: Target, run: RunJobs, timeout: float) -> None:
        self.case, self._ref, self._target, self._run, self._timeout = case, ref, target, run, timeout
        self._entries = Entries(ref)
        self._cases: dict[str, Case | None] = {}
        self.waived: dict[str, str] = {}

    def allows(self, path: Route, neighbour: Neighbour) -> bool:
        case, target = replace(self.case, axes={**self.case.axes, **neighbour.axes}), self._target
        # The entry lists that case too, and it has a search of its own.
        listed = (
            (step, values) for step in path if step.move is Move.ARGUMENT for values in self._listed(step, alone=True)
        )
        if any(step.old in values and step.new in values for step, values in listed):
            return False
        try:
            for rule in applying(case.waive, case, target):
                names = {EXPLORE_CHECK, *waiving_names(path)}
                if waived := [name for name in rule.checks if name in names]:
                    self.waived[waived[0]] = rule.reason
                    return False
            # An xfail for just these inputs must not hide what else fails.
            known = set(applying(case.xfail, case, target)) - set(applying(case.xfail, self.case, target))
            if known or first_applying((*case.skip, *case.raises), case, target):
                return False
            return self._is_within_vary({**target.names, **case.axes})
        except (SpecError, ConditionError):
            return False

    def _is_within_vary(self, names: Mapping[str, object]) -> bool:
        domain = Domain(self.case.vary, {**self._target.names, **self.case.axes})
        moved = Domain(self.case.vary, names)
        unmoved = names == {**self._target.names, **self.case.axes}
        conditions = (each.text for size in self.case.vary for each in size.conditions)
        return unmoved or (domain.is_in_range(moved.listed) and all(holds(each, names) for each in conditions))

    def case_of(self, neighbour: Neighbour) -> Case | None:
        """As the entry would give it. Its lines are still those of the file."""
        if (key := repr(neighbour)) not in self._cases:
            try:
                self._cases[key] = self._entries.alone(self._ref.entry, neighbour).case
            except NoSuchCase:
                self._cases[key] = None
        return self._cases[key]

    def outcomes(self, visits: Sequence[Visit]) -> Generator[Outcome, None, None]:
        jobs = [self._job(visit) for visit in visits]
        with closing(self._run([job for job in jobs if job])) as outcomes:
            for job in jobs:
                yield next(outcomes) if job else Outcome(Verdict.SKIPPED)

    def _job(self, visit: Visit) -> Job | None:
        case = self.case_of(visit.neighbour) if visit.neighbour != Neighbour() else self.case
        if case is None:
            return None
        configs = case.configs or visit.configs
        # Another environment gets another child, in which the user's own modules start afresh.
        env = {**case.env, "SPECRUN_RUN": uuid.uuid4().hex} if visit.is_last and may_keep_state(case) else case.env
        case = replace(case, vary=(), skip=(), xfail=(), asserts=(), ir=(), resources=(), configs=configs, env=env)
        case = replace(case, timeout=min(max(case.timeout, SHORTEST_DEADLINE), self._timeout))
        return Job(partial(replace, case), judge=partial(_judged, visit))

    def reported(self, found: Found) -> Outcome:
        neighbour = neighbour_at(self.case, (*found.base, *found.path))
        waiver = {"waive": {**self._ruling_out(found.path), "reason": Verbatim("...")}}
        hints = (
            Advice("list-neighbour", f"as an ordinary case: {self._entries.listing(neighbour)}"),
            Advice("rule-out-neighbour", f"if it need not be right there: {one_line(waiver)}"),
        )
        return replace(found.reported(hints), neighbour=self.case_of(neighbour))

    def _ruling_out(self, path: Route) -> dict[str, object]:
        """The narrowest rule that leaves no near miss for the next run to find."""
        of_axes = [step for step in path if step.name in step.change.axes]
        if others := [step for step in path if step not in of_axes]:
            return {"check": str(others[-1].move)}
        for step in reversed(of_axes):
            values = list(dict.fromkeys(value for each in self._listed(step) for value in each))
            if step.new not in values:
                return {"check": EXPLORE_CHECK, "when": f"{step.target} not in {values}"}
        return {"check": EXPLORE_CHECK, "when": " and ".join(f"{step.target} == {step.new!r}" for step in of_axes)}

    def _listed(self, step: Step, *, alone: bool = False) -> Iterator[list[object]]:
        """The values that each matrix has for the step's axis; if `alone`, only where no other axis changes with it."""
        for key in (key for matrix in self._ref.source.matrices for key in matrix.keys):
            if step.name in key.names and not (alone and len(key.names) > 1):
                values: list[Any] = [row.cells[key.names.index(step.name)].value for row in key.rows]
                place = step.dimension
                yield values if place is None else [each[place] for each in values if len(each) > place]


class _Memory:
    """The path that last failed for one case. It is only a place to look first, so a lost one costs nothing."""

    def __init__(self, work_folder: Path, ref: CaseRef) -> None:
        name = hashlib.sha256(f"{ref.at.file}::{ref.name}".encode(errors="replace")).hexdigest()[:24]
        self._file = work_folder / "explored" / f"{name}.json"

    def read(self) -> list[list[object]]:
        with suppress(OSError, ValueError):
            if isinstance(stored := json.loads(self._file.read_bytes()), list):
                return stored
        return []

    def write(self, path: Route) -> None:
        with suppress(OSError):
            write_whole(self._file, json.dumps(Paths.stored(path)))
