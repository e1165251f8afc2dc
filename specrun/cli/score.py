"""Plant faults in the kernels that the specs reach, count how many are caught, and say which case to add."""

import argparse
import os
import re
import sys
import time
from pathlib import Path

from specrun.cli.lookup import load_all, project_of
from specrun.cli.reports import refusing
from specrun.cli.serving import serving
from specrun.model.location import display_path
from specrun.model.options import DECIDING, add_options, rerun_command
from specrun.model.target import compile_only
from specrun.pool.backlog import Job
from specrun.report.files import ReportError, check_replaceable, replace_file
from specrun.report.text import describe_failure
from specrun.spec import CaseRef, Spec
from specrun.tools.score.lab import opened_lab
from specrun.tools.score.marks import marks_in
from specrun.tools.score.model import tally
from specrun.tools.score.output import data, page
from specrun.tools.score.output.text import text
from specrun.tools.score.samples import Listed, run_listed
from specrun.tools.score.scoring import scored
from specrun.tools.watch.keywords import Keywords
from specrun.util.errors import CommandError
from specrun.util.wording import counted, printable

FAILURES_SHOWN = 3
SECONDS_BETWEEN_LINES = 10  # of progress, where a line cannot be rewritten
# By option: how the file is made, and the mark and the start by which one of ours is known.
_FILES = {
    "json": (data.as_json, data.JSON_MARK, "{"),
    "html": (page.page, page.PAGE_MARK, "<"),
    "lcov": (data.as_lcov, data.LCOV_MARK, data.LCOV_MARK),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", type=Path, metavar="PATH", help="specs or folders (default: .)")
    parser.add_argument("-k", default="", metavar="EXPRESSION", help="only the cases that match, as for pytest")
    parser.add_argument("--fail-under", type=_percent, metavar="PERCENT", help="exit with 1 if the score is lower")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write every gap and mutant as JSON")
    parser.add_argument("--html", type=Path, metavar="FILE", help="write a page with each kernel's source")
    parser.add_argument("--lcov", type=Path, metavar="FILE", help="write line and branch coverage as LCOV")
    parser.add_argument("--no-advice", action="store_true", help="do not look for cases that kill the survivors")
    parser.add_argument("--fresh", action="store_true", help="reuse no result of an earlier run")
    add_options(parser.add_argument, (*DECIDING, "--spec-jobs", "--spec-runners"))


def _percent(text: str) -> float:
    if not re.fullmatch(r"[0-9]*\.?[0-9]+%?", text) or float(text.removesuffix("%")) > 100:
        raise argparse.ArgumentTypeError(f"'{text}' is not a number from 0 to 100")
    return float(text.removesuffix("%"))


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
        print(f"specrun: scoring {counted(len(refs), 'case')} on {lab.target}", file=sys.stderr, flush=True)
        listed = run_listed(lab, refs)
        _require_passing(listed, arguments)
        score = scored(lab, listed, marks, is_whole=not arguments.k, advises=not arguments.no_advice)
    if not score.kernels:
        raise CommandError("\n".join(["no kernel was reached, so nothing is scored", *map(printable, score.notes)]))
    with refusing():
        for option, path in files.items():
            replace_file(path, _FILES[option][0](score))
    sys.stdout.write(text(score))
    killed, count = tally(score.mutants)
    if arguments.fail_under and (not count or 100 * killed < arguments.fail_under * count):
        print(f"that is under the {arguments.fail_under:g}% of --fail-under")
        return 1
    return 0


def _checked_files(arguments: argparse.Namespace) -> dict[str, Path]:
    """Before the work, which may take minutes."""
    files = {option: path for option in _FILES if (path := getattr(arguments, option))}
    with refusing():
        if len(set(map(os.path.realpath, files.values()))) < len(files):
            raise ReportError(f"{' and '.join(f'--{option}' for option in files)} must name different files")
        for option, path in files.items():
            _, mark, opening = _FILES[option]
            check_replaceable(path, mark, f"what --{option} writes", opening)
    return files


def _selected(specs: list[Spec], expression: str) -> list[CaseRef]:
    try:
        keywords = Keywords(expression)
    except ValueError as error:
        raise CommandError(str(error), status=2) from None
    if problems := [str(problem) for spec in specs for problem in spec.problems]:
        raise CommandError("\n".join([*problems, "a spec is not valid, so nothing is scored"]))
    refs = []
    for spec in specs:
        # As pytest names them: from the root down, and a file outside it by its name alone.
        root = project_of(spec.path).root
        parts = spec.path.relative_to(root).parts if spec.path.is_relative_to(root) else (spec.path.name,)
        refs += [ref for ref in spec.cases if keywords.match([*parts, ref.name, *ref.marks])]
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
