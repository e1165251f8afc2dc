"""Join JSON reports, such as those of shards, into one report or one HTML page."""

import argparse
import sys
from pathlib import Path

from specrun.report.files import read_report, replace_file, report_text
from specrun.report.html import page
from specrun.report.merge import gaps, merge
from specrun.report.outputs import check_outputs
from specrun.util.errors import CommandError
from specrun.util.wording import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("reports", nargs="+", type=Path, metavar="REPORT", help="files that --spec-json wrote")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="the JSON report (default: standard output)")
    parser.add_argument("--html", type=Path, metavar="FILE", help="the HTML page")


def run(arguments: argparse.Namespace) -> int:
    if arguments.output and arguments.output.suffix.lower() in (".html", ".htm"):
        raise CommandError("-o writes JSON; for a page, use --html", status=2)
    check_outputs(arguments.output, arguments.html)
    merged = merge([(str(path), read_report(path, say)) for path in arguments.reports])
    if arguments.html:  # first, as the JSON may replace one of the reports
        replace_file(arguments.html, page(merged))
    if arguments.output:
        replace_file(arguments.output, report_text(merged))
    if not arguments.output and not arguments.html:
        sys.stdout.write(report_text(merged))
    for gap in gaps(merged.runs):
        say(f"the report is incomplete: {gap}")
    return 0
