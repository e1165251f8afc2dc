"""Looks for cases that kill the survivors. Nothing is advised that was not run, with the kernel and with the mutant."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from specrun.model.case import Case
from specrun.model.checks import Level
from specrun.model.location import Location, place
from specrun.model.outcome import Outcome, Verdict
from specrun.search.entries import AxisKeys, Entries
from specrun.spec import CaseRef
from specrun.spec.yaml.writer import Block, yaml_text
from specrun.tools.score.faults import Fault
from specrun.tools.score.ideas import Idea, ideas_for
from specrun.tools.score.judging import chances_of, is_discarded
from specrun.tools.score.lab import SLOWER, SPARE_SECONDS, Accident, Lab, Result
from specrun.tools.score.model import Covered, Mutant, PassingCase, ScoredKernel, Status, Suggestion, why_not

ENTRIES_PER_KERNEL = 3
MOST_NEW_CASES = 24  # that one idea may give, times the entry's other axes
CASES_PER_SURVIVOR = 2
# The faults whose survivors are tried in a neighbour. Others are tried only if it shows more of their kernel.
_AIMS = {
    Idea.RAGGED: tuple(Fault),
    Idea.BORROWED: tuple(Fault),
    Idea.ONE_AXIS: (),
    Idea.STRIDES: (Fault.STRIDE,),
    Idea.FAR: (Fault.CAST,),
}
_LAYOUTS = (Idea.STRIDES, Idea.FAR)


def advise(lab: Lab, kernels: Sequence[ScoredKernel]) -> tuple[list[Suggestion], list[str]]:
    """Also notes on cases that were tried, and that the kernel itself fails."""
    entries: dict[Location, list[ScoredKernel]] = defaultdict(list)
    for kernel in (kernel for kernel in kernels if _survivors([kernel])):
        for at in list(dict.fromkeys(sample.case.at for sample in kernel.samples))[:ENTRIES_PER_KERNEL]:
            entries[at].append(kernel)
    searches = [_Search(lab, at, having) for at, having in entries.items()]
    advice: list[Suggestion] = []
    begun, total = itertools.count(), sum(len(search.ideas) for search in searches)

    def on_idea() -> None:
        lab.progress("ideas for advice", next(begun), total)

    for found in lab.each(lambda search: search.run(on_idea), searches):
        _add(advice, found)
    lab.progress("ideas for advice", total, total)
    for level in (level for level in Level if not lab.settings.level.includes(level)):
        if lab.has_time:
            _add(advice, _by_level(lab, kernels, level))
    notes = [search.failure for search in searches if search.failure]
    return advice, notes if lab.has_time else [*notes, "--budget ended the search for advice"]


def _survivors(kernels: Sequence[ScoredKernel]) -> list[Mutant]:
    mutants = (mutant for kernel in kernels for mutant in kernel.mutants)
    return [mutant for mutant in mutants if mutant.status is Status.SURVIVED and mutant.advice is None]


def _add(advice: list[Suggestion], found: Suggestion | None) -> None:
    if found and (fates := {mutant: fate for mutant, fate in found.fates.items() if mutant.advice is None}):
        advice.append(replace(found, fates=fates))
        for mutant in fates:
            mutant.advice = len(advice)


def _fates(lab: Lab, tries: Mapping[Mutant, Sequence[PassingCase]], doing: str = "") -> dict[Mutant, Status]:
    """Of the mutants that do not survive their samples."""

    def fate(mutant: Mutant) -> Status:
        chances = [chance for chance in chances_of(mutant, tries[mutant], lab) if chance.reaches]
        with suppress(Accident):
            if lab.has_time and any(each.run(lab).result is Result.KILLS for each in chances[:CASES_PER_SURVIVOR]):
                return Status.KILLED
            if lab.has_time and is_discarded(lab, chances):
                return Status.DISCARDED
        return Status.SURVIVED

    fates = zip(tries, lab.each(fate, list(tries), doing), strict=True)
    return {mutant: status for mutant, status in fates if status is not Status.SURVIVED}


def _sample(lab: Lab, case: Case, ref: CaseRef) -> PassingCase | Outcome:
    """The instrumented run comes first: its loops are bounded, and nobody has said that this case is valid."""
    covered = lab.cover(case)
    if covered.verdict is Verdict.FAILED and covered.reason:  # the interpreter raised; only the compiler knows why
        judged = lab.outcome(replace(case, vary=()))
        return judged if judged.verdict.is_failure else covered
    if not isinstance(covered, Covered):
        return covered
    passed = lab.outcome(replace(case, vary=()))
    return PassingCase(case, ref, passed, covered) if passed.verdict is Verdict.PASSED else passed


def _by_level(lab: Lab, kernels: Sequence[ScoredKernel], level: Level) -> Suggestion:
    likeliest = {}
    for kernel in kernels:
        for mutant in _survivors([kernel]):
            reaching = [chance.sample for chance in chances_of(mutant, kernel.samples, lab) if chance.reaches]
            likeliest[mutant] = reaching[:CASES_PER_SURVIVOR]
    wanted = list(dict.fromkeys(sample for samples in likeliest.values() for sample in samples))
    found = lab.each(lambda sample: _sample(lab, replace(sample.case, level=level), sample.ref), wanted)
    raised = {old: new for old, new in zip(wanted, found, strict=True) if isinstance(new, PassingCase)}
    tries = {mutant: [raised[each] for each in samples if each in raised] for mutant, samples in likeliest.items()}
    fates = {mutant: fate for mutant, fate in _fates(lab, tries, f"level {level}").items() if fate is Status.KILLED}
    return Suggestion(f"Pass --spec-level {level}, or add to pytest's settings", f'specrun_level = "{level}"\n', fates)


class _Search:
    """Within one entry. Each idea that kills is kept, and the next is tried on top of it."""

    def __init__(self, lab: Lab, at: Location, kernels: list[ScoredKernel]) -> None:
        self._lab, self._at, self._alive, self.failure = lab, at, _survivors(kernels), ""
        samples = list(dict.fromkeys(sample for kernel in kernels for sample in kernel.samples))
        self._shown = {each for sample in samples for each in sample.shown}
        own = [sample for sample in samples if sample.case.at == at and sample.case.name == sample.ref.name]
        self._start = max(own, key=lambda sample: (len(sample.shown), -sample.covered.elements), default=None)
        self.ideas = ideas_for(self._start, samples) if self._start else []

    def run(self, on_idea: Callable[[], None]) -> Suggestion | None:
        if self._start is None:
            return None
        entries, keys, fates = Entries(self._start.ref), AxisKeys(), dict[Mutant, Status]()
        listed, tried = entries.cases(keys), list[object]()
        layouts: dict[str, object] = {}  # that were kept. Two cases that each change one tensor's would share an id
        for idea, changed in self.ideas:
            on_idea()
            if changed in tried or not changed or not self._may_help(idea) or not self._lab.has_time:
                continue
            tried.append(changed)
            axes = {**layouts, **changed} if idea is Idea.STRIDES else dict(changed)
            cases = entries.cases(extended := entries.extended(keys, axes))
            new = [ref for name, ref in cases.items() if name not in listed]
            if listed.keys() < cases.keys() and len(new) <= MOST_NEW_CASES and (ended := self._tried(idea, new)):
                keys, listed, fates = extended, cases, fates | ended
                layouts = axes if idea is Idea.STRIDES else layouts
                self._alive = [mutant for mutant in self._alive if mutant not in ended]
        what = f"In the entry `{self._start.ref.entry}` at {place(self._at)}, write"
        return Suggestion(what, yaml_text(Block(keys)), fates)

    def _may_help(self, idea: Idea) -> bool:
        return any(idea not in _LAYOUTS or mutant.edit.fault in _AIMS[idea] for mutant in self._alive)

    def _tried(self, idea: Idea, refs: list[CaseRef]) -> dict[Mutant, Status]:
        assert self._start
        lab, seconds = self._lab, SLOWER * self._start.passed.seconds + SPARE_SECONDS
        cases = [(replace(case := ref.build(), timeout=min(case.timeout, seconds)), ref) for ref in refs]
        found = lab.each(lambda each: _sample(lab, *each), cases)
        for ref, outcome in zip(refs, found, strict=True):
            if isinstance(outcome, Outcome) and outcome.verdict.is_failure:
                is_telling = idea in (Idea.RAGGED, Idea.ONE_AXIS) and not outcome.reason
                if not self.failure and is_telling and outcome.verdict is Verdict.FAILED:
                    advice = "if that case is valid, this is a bug"
                    self.failure = f"the kernel itself fails {ref.name}; {advice}: {why_not(outcome)}"
                return {}
        samples = [each for each in found if isinstance(each, PassingCase)]
        shown = {each for sample in samples for each in sample.shown}
        richer = {home for home, _ in shown - self._shown}
        hopeful = [
            mutant
            for mutant in self._alive
            if mutant.edit.fault in _AIMS[idea] or any(function.home in richer for function in mutant.edits)
        ]
        self._shown |= shown
        return _fates(lab, dict.fromkeys(hopeful, samples))
