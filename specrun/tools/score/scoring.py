"""From specs to their score: runs the cases as they are, finds the kernels that they reach, and judges each mutant."""

import random
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from specrun.backends.registry import can
from specrun.conditions.rules import first_applying
from specrun.model.backends import Ability
from specrun.model.case import Case
from specrun.model.outcome import Outcome, Verdict
from specrun.model.record import fingerprint
from specrun.model.target import Mode
from specrun.search.sweep import Sweeper
from specrun.spec import CaseRef
from specrun.tools.score.edits import edits_of
from specrun.tools.score.judging import judge
from specrun.tools.score.lab import Accident, Lab, Result
from specrun.tools.score.model import Covered, Mutant, PassingCase, Rendering, Score, ScoredKernel, why_not
from specrun.tools.score.sites import bounded
from specrun.util.wording import counted


@dataclass(frozen=True)
class Listed:
    ref: CaseRef
    outcome: Outcome  # as pytest would report it
    passes: list[tuple[Case, Outcome]]  # the case, and the other sizes that its `vary` led to


def run_listed(lab: Lab, refs: Sequence[CaseRef]) -> list[Listed]:
    sweeper = Sweeper(lab.settings)

    def listed(ref: CaseRef) -> Listed:
        runs = []

        def run(case: Case) -> Outcome:
            runs.append((case, lab.outcome(case)))
            return runs[-1][1]

        outcome = run(case := ref.build())
        if outcome.verdict is Verdict.PASSED:
            outcome = sweeper.finish(case, ref.resize, outcome, lab.target, run)
        return Listed(ref, outcome, [each for each in runs if each[1].verdict is Verdict.PASSED])

    return lab.each(listed, refs, "cases")


def unscored(lab: Lab, listed: Sequence[Listed]) -> Score:
    """With its kernels and their mutants, of which none is judged yet."""
    samples, notes = _samples_of(lab, listed)
    return Score(str(lab.target), lab.settings.level, _kernels_of(samples), notes)


def judge_all(lab: Lab, score: Score) -> None:
    """In a random order, so that a run that is cut short has judged a fair sample."""
    started, work = time.monotonic(), []
    for kernel in score.kernels:
        chosen = worth_running(kernel.samples)
        work += [(mutant, chosen) for mutant in kernel.mutants]
    random.Random(lab.settings.seed).shuffle(work)
    lab.runs = lab.reused = 0
    try:
        lab.each(lambda each: judge(lab, *each), work, "mutants")
    finally:
        score.seconds, score.runs, score.reused = time.monotonic() - started, lab.runs, lab.reused


def _samples_of(lab: Lab, listed: Sequence[Listed]) -> tuple[list[PassingCase], list[str]]:
    """Also, in words, the cases that are left out."""
    left_out, usable = Counter[str](), []
    for each in listed:
        if each.outcome.verdict is not Verdict.PASSED:
            left_out[f"{each.outcome.verdict}: {each.outcome.reason}"] += 1
        elif not can(each.ref.backend, Ability.PLAIN_JIT):
            left_out[f"only Triton's own backend is scored, not {each.ref.backend}"] += 1
        elif first_applying(each.passes[0][0].raises, each.passes[0][0], lab.target):
            left_out["an exception is expected"] += 1
        else:
            usable += [(case, each.ref, outcome) for case, outcome in each.passes]
    found = lab.each(lambda each: _sample(lab, *each), usable, "coverage")
    left_out.update(each for each in found if isinstance(each, str))
    notes = [f"{counted(count, 'case')} left out; {reason}" for reason, count in left_out.items()]
    return [each for each in found if isinstance(each, PassingCase)], notes


def _sample(lab: Lab, case: Case, ref: CaseRef, passed: Outcome) -> PassingCase | str:
    """Or why it is none."""
    covered = lab.cover(case)
    if not isinstance(covered, Covered):
        return f"the run that records coverage did not pass: {why_not(covered)}"
    if not covered.seen:
        return "no `@triton.jit` function is launched"
    sample = PassingCase(case, ref, passed, covered)
    # On a GPU the count of trips changes the binary. A case that minded that would seem to kill every mutant.
    is_changed = lab.target.mode is Mode.GPU and any(bounded(each.text) != each.text for each in covered.seen)
    try:
        if is_changed and (control := lab.trial(sample, "", "")).result in (Result.KILLS, Result.REFUSED):
            return f"it fails once its loops are bounded: {control.remark}"
    except Accident as accident:
        return str(accident)
    return sample


def _kernels_of(samples: Sequence[PassingCase]) -> list[ScoredKernel]:
    """A kernel is known by where it was written, so all the cases that reach it count together."""
    found: dict[tuple[str, int, str], tuple[dict[Rendering, None], dict[PassingCase, None]]] = {}
    for sample in samples:
        for function in sample.covered.seen:
            functions, having = found.setdefault(function.home, ({}, {}))
            functions[function] = having[sample] = None
    return [
        ScoredKernel(name, file, line, list(functions), list(having), _mutants(list(functions)))
        for (file, line, name), (functions, having) in sorted(found.items(), key=lambda item: item[0])
    ]


def worth_running(samples: Sequence[PassingCase]) -> list[PassingCase]:
    """For mutants. Of the many sizes from `vary` that show the same, only the smallest and the largest stay."""
    kept, alike = set(), defaultdict(list)
    for sample in samples:
        case = sample.case
        if case.axes == sample.ref.axes:
            kept.add(sample)
            continue
        varied = {each.axis for each in case.vary}
        fixed = fingerprint(tuple((name, value) for name, value in case.axes.items() if name not in varied))
        alike[case.at, fixed, case.level, sample.shown].append(sample)
    for group in alike.values():
        group.sort(key=lambda sample: sample.covered.elements)
        kept |= {group[0], group[-1]}
    return [sample for sample in samples if sample in kept]


def _mutants(functions: list[Rendering]) -> list[Mutant]:
    mutants: dict[tuple[object, ...], Mutant] = {}
    for function in functions:
        repeats = Counter[tuple[int, str, str]]()  # a template's loop may make several statements of one line
        for edit in edits_of(function.text):
            line = function.lines[edit.line - 1]
            repeats[key := (line, edit.before, edit.after)] += 1
            mutants.setdefault((*key, repeats[key]), Mutant(line, {})).edits[function] = edit
    return sorted(mutants.values(), key=lambda mutant: mutant.line)
