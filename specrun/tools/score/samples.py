"""Runs the specs as they are, and finds the kernels that their cases reach."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from specrun.conditions.rules import first_applying
from specrun.model.case import Case
from specrun.model.outcome import Outcome, Verdict
from specrun.model.record import fingerprint
from specrun.model.target import Mode
from specrun.pool.sizes.sweep import Sweeper
from specrun.spec import CaseRef
from specrun.tools.score.edits import edits_of
from specrun.tools.score.lab import Lab, Result
from specrun.tools.score.model import Covered, Function, Kernel, Mutant, Sample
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


def samples_of(lab: Lab, listed: Sequence[Listed]) -> tuple[list[Sample], list[str]]:
    """Also, in words, the cases that are left out."""
    left_out, usable = Counter[str](), []
    for each in listed:
        if each.outcome.verdict is not Verdict.PASSED:
            left_out[f"{each.outcome.verdict}: {each.outcome.reason}"] += 1
        elif each.ref.backend != "triton":
            left_out[f"only Triton's own backend is scored, not {each.ref.backend}"] += 1
        elif first_applying(each.passes[0][0].raises, each.passes[0][0], lab.target):
            left_out["an exception is expected"] += 1
        else:
            usable += [(case, each.ref, outcome) for case, outcome in each.passes]
    found = lab.each(lambda each: _sample(lab, *each), usable, "coverage")
    left_out.update(each for each in found if isinstance(each, str))
    notes = [f"{counted(count, 'case')} left out; {reason}" for reason, count in left_out.items()]
    return [each for each in found if isinstance(each, Sample)], notes


def _sample(lab: Lab, case: Case, ref: CaseRef, passed: Outcome) -> Sample | str:
    """Or why it is none."""
    covered = lab.cover(case)
    if not isinstance(covered, Covered):
        return f"the run that records coverage did not pass: {why_not(covered)}"
    if not covered.seen:
        return "no `@triton.jit` function is launched"
    sample = Sample(case, ref, passed, covered)
    # On a GPU the count of trips changes the binary. A case that minded that would seem to kill every mutant.
    is_changed = lab.target.mode is Mode.GPU and any(bounded(each.text) != each.text for each in covered.seen)
    if is_changed and (control := lab.trial(sample, "", "")).result in (Result.KILLS, Result.REFUSED):
        return f"it fails once its loops are bounded: {control.remark}"
    return sample


def why_not(outcome: Outcome) -> str:
    return outcome.findings[0].message if outcome.findings else outcome.reason or "the device refused a probe"


def kernels_of(samples: Sequence[Sample]) -> list[Kernel]:
    """A kernel is known by where it was written, so all the cases that reach it count together."""
    found: dict[tuple[str, int, str], tuple[dict[Function, None], dict[Sample, None]]] = {}
    for sample in samples:
        for function in sample.covered.seen:
            functions, having = found.setdefault(function.home, ({}, {}))
            functions[function] = having[sample] = None
    return [
        Kernel(name, file, line, list(functions), list(having), _mutants(list(functions)))
        for (file, line, name), (functions, having) in sorted(found.items(), key=lambda item: item[0])
    ]


def worth_running(samples: Sequence[Sample]) -> list[Sample]:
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


def _mutants(functions: list[Function]) -> list[Mutant]:
    mutants: dict[tuple[object, ...], Mutant] = {}
    for function in functions:
        repeats = Counter[tuple[int, str, str]]()  # a template's loop may make several statements of one line
        for edit in edits_of(function.text):
            line = function.lines[edit.line - 1]
            repeats[key := (line, edit.before, edit.after)] += 1
            mutants.setdefault((*key, repeats[key]), Mutant(line, {})).edits[function] = edit
    return sorted(mutants.values(), key=lambda mutant: mutant.line)
