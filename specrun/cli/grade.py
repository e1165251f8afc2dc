"""Judge many untrusted solutions of one problem. The exit status is 1 if any fails, and 5 if any could not be judged.

Each runs in a process of its own, which is no sandbox: do not grade code that may be hostile on a machine that matters.
"""

import argparse
import time
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from specrun.cli.lookup import project_of
from specrun.cli.options import SECONDS, number
from specrun.cli.serving import serving
from specrun.grading.grades import Grade, grade_of, records_of, started
from specrun.grading.unfinished import Unfinished
from specrun.model.location import display_path
from specrun.model.options import DECIDING, add_options, is_exploring
from specrun.model.outcome import Outcome, Verdict
from specrun.report.outcomes import run_record, target_record
from specrun.report.outputs import check_outputs, write_outputs
from specrun.report.records import VERSION, CaseRecord, Report
from specrun.report.text import describe_failure
from specrun.spec.files import absolute
from specrun.tools.bench.sampling import Clock
from specrun.tools.grade.grader import TORCH_SHARE, Grader, Terms
from specrun.tools.grade.problems import MODULE_SECONDS, read_problem
from specrun.util.errors import CommandError
from specrun.util.wording import counted, printable

NOT_JUDGED = 5  # the exit status, as of a pytest that checked nothing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("problem", metavar="PROBLEM", help="a spec with a `call`, or a file in KernelBench's format")
    parser.add_argument("paths", nargs="+", metavar="PATH", help="candidates: Python files, or folders of them")
    parser.add_argument(
        "--timeout",
        type=SECONDS,
        metavar="SECONDS",
        help=f"for each case of a candidate (default: the spec's, or {MODULE_SECONDS:g})",
    )
    parser.add_argument(
        "--memory",
        type=number("a number of GiB, more than 0", lambda value: value > 0),
        metavar="GIB",
        help="of the host, for each candidate (default: half of what is free)",
    )
    parser.add_argument(
        "--torch-share",
        type=number("a share from 0 to 1", lambda value: 0 <= value <= 1),
        default=TORCH_SHARE,
        metavar="SHARE",
        help="of the reference's work, how much a candidate may leave to torch (default: %(default)s)",
    )
    parser.add_argument("--json", "--spec-json", type=Path, metavar="FILE", help="write a JSON report")
    parser.add_argument("--html", "--spec-html", type=Path, metavar="FILE", help="write a report as one HTML page")
    parser.add_argument("-v", "--verbose", action="store_true", help="print each failure in full")
    add_options(
        parser.add_argument, (*DECIDING, "--spec-explore", "--spec-explore-time", "--spec-shard", "--spec-jobs")
    )


def run(arguments: argparse.Namespace, clock: Clock | None = None) -> int:
    """A `clock` stands in for the GPU's."""
    began, path = time.perf_counter(), absolute(arguments.problem)
    project = project_of(path)
    problem = read_problem(path, project, arguments.timeout)
    names = _share_of(_candidates(arguments.paths, path), arguments.spec_shard)
    check_outputs(arguments.json, arguments.html)
    terms = Terms(arguments.torch_share, is_exploring(arguments), arguments.spec_explore_time, clock)
    with serving(project, arguments) as servers:
        settings = replace(servers.settings, memory=int(arguments.memory * 2**30) if arguments.memory else None)
        record = run_record(settings.seed, settings.level, command="grade")
        record.shard = list(arguments.spec_shard) if arguments.spec_shard else None
        report = Report(VERSION, False, [record], [], [], [])
        write_outputs(report, arguments.json, arguments.html)  # or an earlier run's could be taken for this one's
        grader = started(servers, settings, problem, terms)
        report.number_of(target_record(grader.target))
        print(f"specrun: grading {counted(len(names), 'candidate')} on {grader.target}", flush=True)
        unfinished, grades = Unfinished(grader, settings, terms, names), []
        try:
            for candidate, cases, outcomes in _results(grader, unfinished, names, project.root):
                grades.append(grade_of(grader, names[candidate], cases))
                report.cases += cases
                print(printable(_line(grades[-1])), flush=True)
                for question, outcome in zip(problem.questions, outcomes if arguments.verbose else (), strict=False):
                    if outcome.verdict.is_failure:
                        print(describe_failure(outcome.neighbour or question.case, outcome, None, grader.kind))
            report.complete = record.complete = True
        finally:
            record.seconds = round(time.perf_counter() - began, 3)
            report.cases.sort(key=lambda case: case.axes["candidate"])
            write_outputs(report, arguments.json, arguments.html)
            print(*map(printable, _summary(grades, report)), sep="\n")
        unfinished.clear()
    if any(each.verdict.is_failure for each in grades):
        return 1
    return 0 if all(each.passed for each in grades) else NOT_JUDGED


def _candidates(paths: Sequence[str], problem: Path) -> dict[Path, str]:
    """Each with its name in reports. In a folder, a name that starts with `_` or `.` is no candidate's."""
    found: dict[Path, str] = {}
    for written in paths:
        path = absolute(written)
        if not path.exists():
            raise CommandError(printable(f"{written}: no such file or folder"), status=2)
        files = [path]
        if path.is_dir():
            files = [each for each in sorted(path.rglob("*.py")) if each.is_file() and each != problem]
            files = [each for each in files if not any(part[0] in "_." for part in each.relative_to(path).parts)]
        if not files:
            raise CommandError(printable(f"{written}: this folder has no Python file to grade"), status=2)
        found |= {each: display_path(each) for each in files}
    return found


def _share_of(names: dict[Path, str], shard: tuple[int, int] | None) -> dict[Path, str]:
    if shard is None:
        return names
    dealt = sorted(names, key=lambda each: (zlib.crc32(bytes(Path(each.name))), each))
    return {each: names[each] for each in sorted(dealt[shard[0] - 1 :: shard[1]])}


def _results(
    grader: Grader, unfinished: Unfinished, names: dict[Path, str], root: Path
) -> Iterator[tuple[Path, list[CaseRecord], list[Outcome]]]:
    """Those that an interrupted run left come first, and have no outcomes."""
    kept = {candidate: cases for candidate in names if (cases := unfinished.read(candidate))}
    if kept:
        print(f"specrun: going on from an interrupted run, which graded {len(kept)}", flush=True)
    for candidate, cases in kept.items():
        yield candidate, cases, []
    for candidate, outcomes in grader.graded([each for each in names if each not in kept]):
        cases = [replace(each, target=0) for each in records_of(grader, names[candidate], candidate, outcomes, root)]
        unfinished.write(candidate, cases)
        yield candidate, cases, outcomes


def _line(grade: Grade) -> str:
    if not grade.passed:
        return f"{grade.verdict:8}{grade.name}  [{grade.code}] {grade.message}"
    share = "" if grade.torch_share is None else f"  torch does {grade.torch_share:.0%}"
    speed = "" if grade.speedup is None else f"  {grade.speedup:.2f} times as fast as the reference"
    return f"{grade.verdict:8}{grade.name}{share}{speed}"


def _summary(grades: Sequence[Grade], report: Report) -> Iterator[str]:
    passed = [each for each in grades if each.passed]
    for label, field in (("not checked", "unchecked"), ("weak check", "weaknesses"), ("not timed", "untimed")):
        lines = (dict.fromkeys(text for case in each.cases for text in getattr(case, field)) for each in passed)
        for text, count in Counter(text for texts in lines for text in texts).most_common():
            yield f"specrun: {label} in {counted(count, 'candidate')}: {text}"
    verdicts = Counter(each.verdict for each in grades)
    counts = ", ".join(f"{verdict}: {verdicts[verdict]}" for verdict in Verdict if verdicts[verdict])
    ending = "" if report.complete else "; the same command goes on from here"
    yield f"specrun: {counts or 'none graded'} ({report.runs[0].seconds:.1f} s){ending}"
