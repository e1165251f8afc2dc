"""Looks for cases that kill the survivors. Nothing is advised that was not run, with the kernel and with the mutant."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from specrun.model.case import Case
from specrun.model.checks import Level
from specrun.model.location import Location, place
from specrun.model.outcome import Outcome, Verdict
from specrun.spec import CaseRef
from specrun.tools.score.extending import Extender, Keys, keys_text
from specrun.tools.score.ideas import Idea, ideas_from
from specrun.tools.score.judging import chances_of, is_discarded
from specrun.tools.score.lab import SLOWER, SPARE_SECONDS, Lab, Result
from specrun.tools.score.model import Advice, Covered, Kernel, Mutant, Sample, Status
from specrun.tools.score.samples import why_not

ENTRIES_PER_KERNEL = 3
MOST_NEW_CASES = 24  # that one idea may give, times the entry's other axes
CASES_PER_SURVIVOR = 2


def advise(lab: Lab, kernels: Sequence[Kernel]) -> tuple[list[Advice], list[str]]:
    """Also notes on cases that were tried, and that the kernel itself fails."""
    entries: dict[Location, list[Kernel]] = defaultdict(list)
    for kernel in (kernel for kernel in kernels if _survivors([kernel])):
        for at in list(dict.fromkeys(sample.case.at for sample in kernel.samples))[:ENTRIES_PER_KERNEL]:
            entries[at].append(kernel)
    searches = [_Search(lab, at, having) for at, having in entries.items()]
    advice: list[Advice] = []
    begun, total = itertools.count(), sum(len(search.ideas) for search in searches)

    def on_idea() -> None:
        lab.progress("ideas for advice", next(begun), total)

    for found in lab.each(lambda search: search.run(on_idea), searches):
        _add(advice, found)
    lab.progress("ideas for advice", total, total)
    for level in (level for level in Level if not lab.settings.level.includes(level)):
        _add(advice, _by_level(lab, kernels, level))
    return advice, [search.failure for search in searches if search.failure]


def _survivors(kernels: Sequence[Kernel]) -> list[Mutant]:
    mutants = (mutant for kernel in kernels for mutant in kernel.mutants)
    return [mutant for mutant in mutants if mutant.status is Status.SURVIVED and mutant.advice is None]


def _add(advice: list[Advice], found: Advice | None) -> None:
    if found and (fates := {mutant: fate for mutant, fate in found.fates.items() if mutant.advice is None}):
        advice.append(replace(found, fates=fates))
        for mutant in fates:
            mutant.advice = len(advice)


def _fates(lab: Lab, tries: Mapping[Mutant, Sequence[Sample]], doing: str = "") -> dict[Mutant, Status]:
    """Of the mutants that do not survive their samples."""

    def fate(mutant: Mutant) -> Status:
        chances = [chance for chance in chances_of(mutant, tries[mutant], lab) if chance.reaches]
        if any(chance.run(lab).result is Result.KILLS for chance in chances[:CASES_PER_SURVIVOR]):
            return Status.KILLED
        return Status.DISCARDED if is_discarded(lab, chances) else Status.SURVIVED

    fates = zip(tries, lab.each(fate, list(tries), doing), strict=True)
    return {mutant: status for mutant, status in fates if status is not Status.SURVIVED}


def _sample(lab: Lab, case: Case, ref: CaseRef) -> Sample | Outcome:
    """The instrumented run comes first: its loops are bounded, and nobody has said that this case is valid."""
    covered = lab.cover(case)
    if not isinstance(covered, Covered):
        return covered
    passed = lab.outcome(replace(case, vary=()))
    return Sample(case, ref, passed, covered) if passed.verdict is Verdict.PASSED else passed


def _by_level(lab: Lab, kernels: Sequence[Kernel], level: Level) -> Advice:
    likeliest = {}
    for kernel in kernels:
        for mutant in _survivors([kernel]):
            reaching = [chance.sample for chance in chances_of(mutant, kernel.samples, lab) if chance.reaches]
            likeliest[mutant] = reaching[:CASES_PER_SURVIVOR]
    wanted = list(dict.fromkeys(sample for samples in likeliest.values() for sample in samples))
    found = lab.each(lambda sample: _sample(lab, replace(sample.case, level=level), sample.ref), wanted)
    raised = {old: new for old, new in zip(wanted, found, strict=True) if isinstance(new, Sample)}
    tries = {mutant: [raised[each] for each in samples if each in raised] for mutant, samples in likeliest.items()}
    fates = {mutant: fate for mutant, fate in _fates(lab, tries, f"level {level}").items() if fate is Status.KILLED}
    return Advice(f"Pass --spec-level {level}, or add to pytest's settings", f'specrun_level = "{level}"\n', fates)


class _Search:
    """Within one entry. Each idea that kills is kept, and the next is tried on top of it."""

    def __init__(self, lab: Lab, at: Location, kernels: list[Kernel]) -> None:
        self._lab, self._at, self._alive, self.failure = lab, at, _survivors(kernels), ""
        samples = list(dict.fromkeys(sample for kernel in kernels for sample in kernel.samples))
        self._shown = {each for sample in samples for each in sample.shown}
        own = [sample for sample in samples if sample.case.at == at and sample.case.name == sample.ref.name]
        self._start = max(own, key=lambda sample: (len(sample.shown), -sample.covered.elements), default=None)
        self.ideas = ideas_from(self._start, samples) if self._start else []

    def run(self, on_idea: Callable[[], None]) -> Advice | None:
        if self._start is None:
            return None
        extender, keys, fates = Extender(self._start.ref), Keys(), dict[Mutant, Status]()
        listed, tried = extender.cases(keys), list[object]()
        layouts: dict[str, object] = {}  # that were kept. Two cases that each change one tensor's would share an id
        for idea in self.ideas:
            on_idea()
            if idea.axes in tried or not idea.axes or not self._may_help(idea):
                continue
            tried.append(idea.axes)
            of_one_tensor = idea.is_layout and "layout" not in idea.axes
            axes = layouts | idea.axes if of_one_tensor else idea.axes
            cases = extender.cases(extended := extender.extended(keys, axes))
            new = [ref for name, ref in cases.items() if name not in listed]
            if listed.keys() < cases.keys() and len(new) <= MOST_NEW_CASES and (ended := self._tried(idea, new)):
                keys, listed, fates = extended, cases, fates | ended
                layouts = axes if of_one_tensor else layouts
                self._alive = [mutant for mutant in self._alive if mutant not in ended]
        what = f"In the entry `{self._start.ref.entry}` at {place(self._at)}, write"
        return Advice(what, keys_text(keys), fates)

    def _may_help(self, idea: Idea) -> bool:
        return any(not idea.is_layout or mutant.edit.fault in idea.aimed_at for mutant in self._alive)

    def _tried(self, idea: Idea, refs: list[CaseRef]) -> dict[Mutant, Status]:
        assert self._start
        lab, seconds = self._lab, SLOWER * self._start.passed.seconds + SPARE_SECONDS
        cases = [(replace(case := ref.build(), timeout=min(case.timeout, seconds)), ref) for ref in refs]
        found = lab.each(lambda each: _sample(lab, *each), cases)
        for ref, outcome in zip(refs, found, strict=True):
            if isinstance(outcome, Outcome) and outcome.verdict.is_failure:
                is_telling = not (idea.is_layout or idea.is_borrowed or outcome.reason)
                if not self.failure and is_telling and outcome.verdict is Verdict.FAILED:
                    advice = "if that case is valid, this is a bug"
                    self.failure = f"the kernel itself fails {ref.name}; {advice}: {why_not(outcome)}"
                return {}
        samples = [each for each in found if isinstance(each, Sample)]
        shown = {each for sample in samples for each in sample.shown}
        richer = {home for home, _ in shown - self._shown}
        hopeful = [
            mutant
            for mutant in self._alive
            if mutant.edit.fault in idea.aimed_at or any(function.home in richer for function in mutant.edits)
        ]
        self._shown |= shown
        return _fates(lab, dict.fromkeys(hopeful, samples))
