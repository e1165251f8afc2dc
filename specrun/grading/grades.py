"""A candidate's outcomes as records, and the one verdict that they come to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import geometric_mean

from specrun.model.location import place
from specrun.model.notes import SubjectKind
from specrun.model.outcome import Outcome, Verdict
from specrun.model.settings import Settings
from specrun.pool.fork_servers import ForkServers
from specrun.report.outcomes import case_record, file_in_id, with_outcome
from specrun.report.records import CaseRecord
from specrun.report.text import describe_finding
from specrun.tools.grade.grader import BrokenProblem, Grader, Terms
from specrun.tools.grade.problems import Assignment
from specrun.util.errors import CommandError
from specrun.util.wording import cut, printable

LONGEST_SOURCE = 20_000  # characters of a candidate that a report keeps


@dataclass(frozen=True)
class Grade:
    """What `specrun grade` makes of one candidate."""

    name: str
    verdict: Verdict  # passed; skipped if it could not be judged; else that of its first failure
    code: str = ""  # of that failure, and the same in later releases
    message: str = ""
    torch_share: float | None = None  # the largest of its cases
    speedup: float | None = None  # over the reference: the geometric mean of its cases
    cases: Sequence[CaseRecord] = ()  # as in a JSON report

    @property
    def passed(self) -> bool:
        return self.verdict is Verdict.PASSED


def records_of(grader: Grader, name: str, source: Path, outcomes: Sequence[Outcome], root: Path) -> list[CaseRecord]:
    file, records = file_in_id(grader.problem.path, root), []
    for question, outcome in zip(grader.problem.questions, outcomes, strict=True):
        if question.ref:
            record = replace(case_record(question.ref, file), id=f"{file}::{name}::{question.ref.name}")
        else:
            record = CaseRecord(f"{file}::{name}", file, 1, question.case.entry, {}, Verdict.ERROR)
        record = with_outcome(replace(record, axes={"candidate": name, **record.axes}), outcome, root, grader.kind)
        if outcome.findings and source.is_file():
            record.kernel = cut(source.read_text(encoding="utf-8", errors="replace"), LONGEST_SOURCE, "\n")
        records.append(record)
    return records


def grade_of(grader: Grader, name: str, cases: Sequence[CaseRecord]) -> Grade:
    shares = [each.torch_share for each in cases if each.torch_share is not None]
    grade = Grade(name, Verdict.PASSED, torch_share=max(shares, default=None), cases=cases)
    for case in cases:
        if case.verdict.is_failure:
            return replace(grade, verdict=case.verdict, code=case.findings[0].code or "", message=case.headline)
    asked = [case for case, each in zip(cases, grader.problem.questions, strict=True) if not grader.is_left_out(each)]
    for case in asked or cases:
        if case.verdict is Verdict.SKIPPED:
            return replace(grade, verdict=Verdict.SKIPPED, code="not-judged", message=case.reason)
    speedups = [timing.speedup for case in cases for timing in case.timings if timing.speedup]
    return replace(grade, speedup=geometric_mean(speedups) if speedups else None)


def started(servers: ForkServers, settings: Settings, problem: Assignment, terms: Terms) -> Grader:
    """Raises `CommandError` if the problem itself fails."""
    try:
        return Grader(servers, settings, problem, terms)
    except BrokenProblem as broken:
        lines = (line for each in broken.outcome.findings for line in describe_finding(each, SubjectKind.SPEC))
        text = "\n".join(map(printable, lines))
        raise CommandError(f"{place(broken.case.at)}: the problem fails with no candidate: {text}", status=2) from None
