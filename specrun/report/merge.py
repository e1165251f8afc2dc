"""Joins the reports of several runs, such as the shards of one suite."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from specrun.report.files import ReportError
from specrun.report.records import VERSION, Report, RunRecord


def merge(named: Sequence[tuple[str, Report]]) -> Report:
    """Two reports may not share a case: keeping either one could hide a failure."""
    merged = Report(VERSION, False, [], [], [], [])
    holders: dict[str, int] = {}
    for position, (name, report) in enumerate(named):
        numbers = [merged.number_of(target) for target in report.targets]
        for case in report.cases:
            if holders.setdefault(case.id, position) != position:
                first = named[holders[case.id]][0]
                raise ReportError(f"{first} and {name} both hold {case.id}; to compare two runs, use specrun diff")
            merged.cases.append(replace(case, target=None if case.target is None else numbers[case.target]))
        merged.runs += report.runs
        merged.problems += [problem for problem in report.problems if problem not in merged.problems]
    merged.complete = not any(gaps(merged.runs))
    return merged


def gaps(runs: Sequence[RunRecord]) -> Iterator[str]:
    """Why the runs together are not the whole."""
    for run in runs:
        if not run.complete:
            which = f"shard {'/'.join(map(str, run.shard))}" if run.shard else f"the run of {run.started}"
            running = f"; it was interrupted in {', '.join(run.interrupted)}" if run.interrupted else ""
            yield f"{which} did not finish{running}"
    shards = {(run.shard[0], run.shard[1]) for run in runs if run.shard and len(run.shard) == 2}
    for count in sorted({count for _, count in shards}):
        if missing := [number for number in range(1, min(count, 10_000) + 1) if (number, count) not in shards]:
            yield f"missing: shard {', '.join(f'{number}/{count}' for number in missing)}"
