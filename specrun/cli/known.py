"""Write a file of known failures that covers the failing cases of a JSON report, and no other of its cases."""

import argparse
import sys
from pathlib import Path

from specrun.known.file import KEY
from specrun.known.folding import fold, gist, is_beyond_rules, known_text
from specrun.known.rewriting import WouldLose, rewritten
from specrun.report.files import check_replaceable, read_report, replace_file
from specrun.report.merge import gaps
from specrun.report.records import Report
from specrun.util.errors import CommandError
from specrun.util.wording import printable, say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("report", type=Path, metavar="REPORT", help="a file that --spec-json wrote")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="default: standard output")


def run(arguments: argparse.Namespace) -> int:
    report = read_report(arguments.report, say)
    rules = fold(report)
    if arguments.output:
        _write(arguments.output, known_text(rules), report)
    else:
        sys.stdout.write(known_text(rules))
    covered = len({case.id for rule in rules for case in rule.cases})
    notes = [f"rules: {len(rules):,}, cases that they cover: {covered:,}"]
    notes += [f"a rule may also cover cases that the report lacks; {gap}" for gap in gaps(report.runs)]
    notes += [f"no rule can cover {case.id}: {case.headline}" for case in report.cases if is_beyond_rules(case)]
    notes += [f"no rule can cover {problem.file}: the spec is broken" for problem in report.problems]
    print(*map(printable, notes), sep="\n", file=sys.stderr)
    return 0


def _write(path: Path, text: str, report: Report) -> None:
    check_replaceable(path, KEY, "a file of known failures")
    old = path.read_text(encoding="utf-8-sig", errors="replace") if path.exists() else ""
    messages = {gist(case) for case in report.cases if case.findings}
    try:
        replace_file(path, rewritten(old, text, messages, {target.kind for target in report.targets}))
    except WouldLose as loss:
        advice = "write to another file and give --spec-known both, or remove this one"
        message = f"{path}:{loss.line}: {loss} would be lost, so the file is left as it is; {advice}"
        raise CommandError(printable(message), status=2) from None
