"""What changed from one report to another."""

from collections.abc import Iterator
from dataclasses import replace
from enum import Enum
from typing import NamedTuple

from specrun.model.outcome import Verdict
from specrun.report.records import CaseRecord, MeasurementRecord, Report, TargetRecord, by_id


class DifferenceKind(Enum):
    """In the order of printing; the value is the heading."""

    BROKE = "broke"
    BROKEN_SPEC = "spec files that broke"
    NEW_FAILURE = "new and failing"
    ACCURACY = "lost accuracy"
    SPILLS = "began to spill"
    MORE_SPILLS = "began to spill more"
    SLOWER = "slower"
    SKIPPED = "no longer checked"
    UNTIMED = "no longer timed"
    GONE = "gone"
    MENDED = "mended"
    FASTER = "faster"
    UNCLEAR = "unclear in speed"
    RESOURCES = "changed in registers, spills or shared memory"
    OTHER = "changed otherwise"
    NEW = "new"

    @property
    def is_worse(self) -> bool:
        return self not in (
            DifferenceKind.MENDED,
            DifferenceKind.FASTER,
            DifferenceKind.UNCLEAR,
            DifferenceKind.RESOURCES,
            DifferenceKind.OTHER,
            DifferenceKind.NEW,
        )


class Difference(NamedTuple):
    change: DifferenceKind
    subject: str
    note: str


def same_data(old: Report, new: Report) -> bool:
    return {run.seed for run in old.runs} == {run.seed for run in new.runs}


def levels(report: Report) -> str:
    return " and ".join(sorted({run.level for run in report.runs}))


def missing_folder(report: Report, other: Report) -> str:
    """What the ids of `report` lack at their start, if it was made further down in the same tree as `other`."""
    files, others = ({case.file for case in one.cases} for one in (report, other))
    if files & others:
        return ""
    folders = {long.removesuffix(short) for short in files for long in others if long.endswith(f"/{short}")}
    return folders.pop() if len(folders) == 1 else ""


def moved_into(folder: str, report: Report) -> Report:
    cases = [replace(case, id=folder + case.id, file=folder + case.file) for case in report.cases]
    problems = [replace(problem, file=folder + problem.file) for problem in report.problems]
    return replace(report, cases=cases, problems=problems)


def pairs(old: Report, new: Report) -> Iterator[tuple[CaseRecord, CaseRecord, TargetRecord, TargetRecord]]:
    """The cases that reached a target in both."""
    before, after = by_id(old.cases), by_id(new.cases)
    for name in sorted(before.keys() & after.keys()):
        was, now = before[name], after[name]
        if was.target is not None and now.target is not None:
            yield was, now, old.targets[was.target], new.targets[now.target]


def differences(old: Report, new: Report, factor: float) -> Iterator[Difference]:
    """An error that grew more than `factor` times is a loss of accuracy, where both runs had the same data."""
    before, after = by_id(old.cases), by_id(new.cases)
    was_broken, is_broken = ({problem.file: problem.message for problem in each.problems} for each in (old, new))
    for file in sorted(is_broken.keys() - was_broken.keys()):
        yield Difference(DifferenceKind.BROKEN_SPEC, file, is_broken[file].partition("\n")[0])
    compares_accuracy = same_data(old, new)
    for name in sorted(before.keys() | after.keys()):
        was, now = before.get(name), after.get(name)
        if now is None:
            if before[name].file not in is_broken:
                yield Difference(DifferenceKind.GONE, name, f"was {before[name].verdict}")
        elif was is None:
            yield Difference(
                DifferenceKind.NEW_FAILURE if now.verdict.is_failure else DifferenceKind.NEW, name, _state(now)
            )
        elif change := _verdict_change(was, now):
            yield Difference(change, name, f"{was.verdict} -> {_state(now)}")
        elif compares_accuracy and now.verdict is Verdict.PASSED and (losses := list(_losses(was, now, factor))):
            yield Difference(DifferenceKind.ACCURACY, name, "; ".join(losses))


def _state(case: CaseRecord) -> str:
    return f"{case.verdict}: {case.headline}" if case.headline else str(case.verdict)


def _verdict_change(was: CaseRecord, now: CaseRecord) -> DifferenceKind | None:
    """A pass under a strict xfail is a failure to pytest, but the kernel is right."""
    before, after = (Verdict.PASSED if case.passed_unexpectedly else case.verdict for case in (was, now))
    if before is after:
        return None if was.verdict is now.verdict else DifferenceKind.OTHER
    was_good = before in (Verdict.PASSED, Verdict.COMPILED)
    if (after.is_failure and not before.is_failure) or (was_good and after is Verdict.XFAILED):
        return DifferenceKind.BROKE
    if after is Verdict.PASSED and (before.is_failure or before is Verdict.XFAILED):
        return DifferenceKind.MENDED
    return DifferenceKind.SKIPPED if was_good and after is not Verdict.PASSED else DifferenceKind.OTHER


def _losses(was: CaseRecord, now: CaseRecord, factor: float) -> Iterator[str]:
    earlier = {each.output: each for each in was.measurements}
    for new in now.measurements:
        if (old := earlier.get(new.output)) and _is_loss(old, new, factor):
            errors = f"{float(old.max_error):.3g} -> {float(new.max_error):.3g}"
            shares = f"{float(old.bound_used):.2g} -> {float(new.bound_used):.2g}"
            yield f"{new.output}: largest error {errors}, share of the bound {shares}"


def _is_loss(old: MeasurementRecord, new: MeasurementRecord, factor: float) -> bool:
    """The share of the bound shows a loss in small elements; alone, it could be no more than a tighter tolerance."""
    before, after = float(old.max_error), float(new.max_error)
    return after > factor * before or (after > before and float(new.bound_used) > factor * float(old.bound_used))
