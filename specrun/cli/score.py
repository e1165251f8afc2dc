"""Plant faults in the kernels that the specs reach, count how many are caught, and say which case to add."""

import argparse
import math
import os
import sys
import time
from pathlib import Path

from specrun.cli.lookup import load_all, project_of
from specrun.cli.options import SECONDS, Keywords, add_keywords, number
from specrun.cli.serving import serving
from specrun.model.location import display_path
from specrun.model.options import DECIDING, add_options, rerun_command
from specrun.model.target import compile_only
from specrun.pool.backlog import Job
from specrun.report.files import ReportError, check_replaceable, replace_file
from specrun.report.text import describe_failure
from specrun.spec import CaseRef, Spec
from specrun.tools.score.advice import advise
from specrun.tools.score.lab import Lab, opened_lab
from specrun.tools.score.marks import HarmlessMark, apply_marks, marks_in
from specrun.tools.score.model import Score, Status, tally
from specrun.tools.score.output import JSON_MARK, LCOV_MARK, PAGE_MARK, as_json, as_lcov, as_page, as_text, score_line
from specrun.tools.score.scoring import Listed, judge_all, run_listed, unscored
from specrun.util.errors import INTERRUPTED, CommandError
from specrun.util.wording import counted, printable, say

_PERCENT = number("a number from 0 to 100", lambda value: 0 <= value <= 100, "%")
BUDGET = 600.0  # seconds
FAILURES_SHOWN = 3
SECONDS_BETWEEN_LINES = 10  # of progress, where a line cannot be rewritten
# By option: how the file is made, and the mark and the start by which one of ours is known.
_FILES = {
    "json": (as_json, JSON_MARK, "{"),
    "html": (as_page, PAGE_MARK, "<"),
    "lcov": (as_lcov, LCOV_MARK, LCOV_MARK),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", type=Path, metavar="PATH", help="specs or folders (default: .)")
    add_keywords(parser)
    parser.add_argument("--fail-under", type=_PERCENT, metavar="PERCENT", help="exit with 1 if the score is lower")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write every gap and mutant as JSON")
    parser.add_argument("--html", type=Path, metavar="FILE", help="write a page with each kernel's source")
    parser.add_argument("--lcov", type=Path, metavar="FILE", help="write line and branch coverage as LCOV")
    parser.add_argument("--no-advice", action="store_true", help="do not look for cases that kill the survivors")
    parser.add_argument(
        "--budget",
        type=SECONDS,
        metavar="SECONDS",
        help=f"for mutants and advice (default: {BUDGET:g}; no limit with --fail-under)",
    )
    parser.add_argument("--fresh", action="store_true", help="reuse no result of an earlier run")
    add_options(parser.add_argument, (*DECIDING, "--spec-jobs", "--spec-runners"))


def run(arguments: argparse.Namespace) -> int:
    if compile_only(arguments.spec_target):
        raise CommandError(f"--spec-target {arguments.spec_target} runs no kernel, so it kills no mutant", status=2)
    files = _checked_files(arguments)
    specs = list(load_all(arguments.paths or [Path()]))
    refs = _selected(specs, arguments.k)
    marks = [mark for spec in specs for mark in marks_in(spec.path)]
    with (
        serving(project_of(specs[0].path), arguments) as servers,
        opened_lab(servers, _Progress(), fresh=arguments.fresh) as lab,
    ):
        say(f"specrun: scoring {counted(len(refs), 'case')} on {lab.target}")
        listed = run_listed(lab, refs)
        _require_passing(listed, arguments)
        score = unscored(lab, listed)
        was_interrupted = _work(lab, score, marks, arguments)
    if not score.kernels:
        raise CommandError("\n".join(["no kernel was reached, so nothing is scored", *map(printable, score.notes)]))
    for option, path in files.items():
        replace_file(path, _FILES[option][0](score))
    sys.stdout.write(as_text(score))
    if was_interrupted:
        return INTERRUPTED
    if arguments.fail_under and score.left_over:
        print("--fail-under needs every mutant judged; the next run goes on from here")
        return 1
    killed, count = tally(score.mutants)
    if arguments.fail_under and (not count or 100 * killed < arguments.fail_under * count):
        print(f"that is under the {arguments.fail_under:g}% of --fail-under")
        return 1
    return 0


def _work(lab: Lab, score: Score, marks: list[HarmlessMark], arguments: argparse.Namespace) -> bool:
    """Fills in the score. True if Ctrl-C ended that: what is known by then is still worth printing."""
    lab.deadline = time.monotonic() + (arguments.budget or (math.inf if arguments.fail_under else BUDGET))
    is_whole = not arguments.k and not score.notes  # every case of the specs takes part
    try:
        try:
            judge_all(lab, score)
        finally:
            score.notes += apply_marks(marks, score.kernels, is_whole=is_whole)
        if not arguments.no_advice and any(mutant.status is Status.SURVIVED for mutant in score.mutants):
            say(f"specrun: {score_line(score)}; looking for advice, which Ctrl-C skips")
            score.advice, notes = advise(lab, score.kernels)
            score.notes += notes
    except KeyboardInterrupt:
        return True
    return False


def _checked_files(arguments: argparse.Namespace) -> dict[str, Path]:
    """Before the work, which may take minutes."""
    files = {option: path for option in _FILES if (path := getattr(arguments, option))}
    if len(set(map(os.path.realpath, files.values()))) < len(files):
        raise ReportError(f"{' and '.join(f'--{option}' for option in files)} must name different files")
    for option, path in files.items():
        _, mark, opening = _FILES[option]
        check_replaceable(path, mark, f"what --{option} writes", opening)
    return files


def _selected(specs: list[Spec], expression: str) -> list[CaseRef]:
    keywords = Keywords(expression)
    if problems := [str(problem) for spec in specs for problem in spec.problems]:
        raise CommandError("\n".join([*problems, "a spec is not valid, so nothing is scored"]))
    refs = [ref for spec in specs for ref in spec.cases if keywords.select(ref)]
    if not refs:
        raise CommandError(f"-k: no case matches '{printable(expression)}'", status=2)
    return refs


def _require_passing(listed: list[Listed], arguments: argparse.Namespace) -> None:
    failing = [each for each in listed if each.outcome.verdict.is_failure]
    for each in failing[:FAILURES_SHOWN]:
        case, name = Job(each.ref.build, each.ref.resize).case_behind(each.outcome), each.ref.name
        rerun = rerun_command(f"{display_path(each.ref.at.file)}::{name}", arguments)
        print(describe_failure(case, each.outcome, rerun), end="\n\n")
    if failing:
        sys.stdout.flush()
        fail = "fails" if len(failing) == 1 else "fail"
        raise CommandError(
            f"{len(failing)} of {counted(len(listed), 'case')} {fail} without a mutant, so nothing is scored"
        )


class _Progress:
    def __init__(self) -> None:
        self._shown = time.monotonic()

    def __call__(self, doing: str, done: int, total: int) -> None:
        line = f"specrun: {doing}: {done} of {total}"
        if sys.stderr.isatty():
            print(f"\r\x1b[K{line if done < total else ''}", end="", file=sys.stderr, flush=True)
        elif done == total or time.monotonic() - self._shown > SECONDS_BETWEEN_LINES:
            self._shown = time.monotonic()
            print(line, file=sys.stderr, flush=True)
