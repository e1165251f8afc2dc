"""Compare two JSON reports. The exit status is 1 if the second is worse, and 2 if one cannot be read."""

import argparse
from collections import defaultdict
from pathlib import Path

from specrun.cli.reports import read
from specrun.report.diff import Change, Difference, differences, levels, same_data
from specrun.report.records import Report, describe_target
from specrun.util.wording import printable

SHOWN = 20
_ALLOWABLE = {"accuracy": Change.ACCURACY, "skipped": Change.SKIPPED, "gone": Change.GONE}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", type=Path, metavar="A", help="the report to compare with")
    parser.add_argument("new", type=Path, metavar="B", help="the report to judge")
    parser.add_argument(
        "--allow", choices=_ALLOWABLE, action="append", default=[], help="a kind of change that is not to fail"
    )
    parser.add_argument(
        "--factor", type=_factor, default=2.0, metavar="N", help="how many times an error may grow (default: 2)"
    )
    parser.add_argument("--all", action="store_true", help=f"list every case, not {SHOWN} of each kind")


def _factor(text: str) -> float:
    try:
        if 1 <= float(text) < float("inf"):
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"'{text}' is not a number, 1 or more")


def run(arguments: argparse.Namespace) -> int:
    old, new = read(arguments.old), read(arguments.new)
    print(printable(f"A: {_describe(arguments.old, old)}"), printable(f"B: {_describe(arguments.new, new)}"), sep="\n")
    if not same_data(old, new):
        print("accuracy is not compared: the runs had different seeds")
    if levels(old) != levels(new):
        print(printable(f"the runs made different checks: A at the level {levels(old)}, B at {levels(new)}"))
    found: dict[Change, list[Difference]] = defaultdict(list)
    for difference in differences(old, new, arguments.factor):
        found[difference.change].append(difference)
    changes = [change for change in Change if change in found]
    for change in changes:
        _print_section(change, found[change], None if arguments.all else SHOWN)
    allowed = [_ALLOWABLE[word] for word in arguments.allow]
    worse = [f"{len(found[each]):,} {each.value}" for each in changes if each.is_worse and each not in allowed]
    worse += ["its run did not finish"] * (not new.complete)
    print(f"\nB is worse: {', '.join(worse)}" if worse else "\nB is no worse" if changes else "\nno differences")
    return 1 if worse else 0


def _describe(path: Path, report: Report) -> str:
    targets = "".join(f", on {describe_target(target)}" for target in report.targets)
    return f"{path}, {len(report.cases):,} cases{targets}{'' if report.complete else ' (incomplete)'}"


def _print_section(change: Change, found: list[Difference], most: int | None) -> None:
    print(f"\n{change.value} ({len(found):,}):")
    for difference in found[:most]:
        print(printable(f"  {difference.subject}  {difference.note}"))
    if most and len(found) > most:
        print(f"  and {len(found) - most:,} more; --all lists them")
