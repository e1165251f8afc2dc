"""Compare two JSON reports. The exit status is 1 if the second is worse, and 2 if they cannot be compared."""

import argparse
from collections import defaultdict
from pathlib import Path

from specrun.cli.options import number
from specrun.report.diff import Difference, DifferenceKind, differences, levels, missing_folder, moved_into, same_data
from specrun.report.files import read_report
from specrun.report.performance import Times
from specrun.report.records import Report, describe_target
from specrun.report.resources import Resources
from specrun.report.timings import TOLERANCE
from specrun.util.wording import printable, say

SHOWN = 20
_FACTOR = number("a number, 1 or more", lambda value: value >= 1)
_PERCENT = number("a number above 0", lambda value: value > 0, "%")
_ALLOWABLE = {
    "accuracy": [DifferenceKind.ACCURACY],
    "skipped": [DifferenceKind.SKIPPED],
    "gone": [DifferenceKind.GONE],
    "spills": [DifferenceKind.SPILLS, DifferenceKind.MORE_SPILLS],
    "slower": [DifferenceKind.SLOWER],
    "untimed": [DifferenceKind.UNTIMED],
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", type=Path, metavar="A", help="the report to compare with")
    parser.add_argument("new", type=Path, metavar="B", help="the report to judge")
    parser.add_argument(
        "--allow", choices=_ALLOWABLE, action="append", default=[], help="a kind of change that is not to fail"
    )
    parser.add_argument(
        "--factor", type=_FACTOR, default=2.0, metavar="N", help="how many times an error may grow (default: 2)"
    )
    parser.add_argument(
        "--percent",
        type=_PERCENT,
        default=100 * TOLERANCE,
        metavar="N",
        help="the smallest change of a time that counts (default: %(default)g)",
    )
    parser.add_argument("--across-devices", action="store_true", help="compare times even of different GPUs")
    parser.add_argument("--all", action="store_true", help=f"list every case, not {SHOWN} of each kind")


def run(arguments: argparse.Namespace) -> int:
    old, new = read_report(arguments.old, say), read_report(arguments.new, say)
    print(printable(f"A: {_describe(arguments.old, old)}"), printable(f"B: {_describe(arguments.new, new)}"), sep="\n")
    old, new = _from_one_folder(old, new)
    if not same_data(old, new):
        print("accuracy is not compared: the runs had different seeds")
    if levels(old) != levels(new):
        print(printable(f"the runs made different checks: A at the level {levels(old)}, B at {levels(new)}"))
    found: dict[DifferenceKind, list[Difference]] = defaultdict(list)
    times = Times(old, new, arguments.percent / 100, across_devices=arguments.across_devices)
    resources = Resources(old, new)
    for remark in (*resources.remarks, *times.remarks()):
        print(printable(remark))
    for difference in (*differences(old, new, arguments.factor), *resources.differences, *times.differences):
        found[difference.change].append(difference)
    changes = [change for change in DifferenceKind if change in found]
    for change in changes:
        _print_section(change, found[change], None if arguments.all else SHOWN)
    if times.counts:
        print(f"\ntimes: {', '.join(f'{count:,} {speed.value}' for speed, count in times.counts.most_common())}")
    allowed = [change for word in arguments.allow for change in _ALLOWABLE[word]]
    worse = [f"{len(found[each]):,} {each.value}" for each in changes if each.is_worse and each not in allowed]
    if not new.complete:
        worse.append("its run did not finish")
    if worse:
        print(f"\nB is worse: {', '.join(worse)}")
        return 1
    if doubt := _why_nothing_was_compared(old, new):
        print(f"\nnothing was compared: {doubt}")
        return 0 if old.complete else 2
    if times.are_refused:
        print("\nB is no worse in its verdicts, but times of different GPUs were not compared")
        return 2
    caveat = "" if old.complete else " in the cases that A has, but A is incomplete"
    print(f"\nB is no worse{caveat}" if changes else f"\nno differences{caveat}")
    return 0


def _from_one_folder(old: Report, new: Report) -> tuple[Report, Report]:
    if folder := missing_folder(old, new):
        print(printable(f"A's ids are read as starting with {folder}, as B's do"))
        return moved_into(folder, old), new
    if folder := missing_folder(new, old):
        print(printable(f"B's ids are read as starting with {folder}, as A's do"))
        return old, moved_into(folder, new)
    return old, new


def _why_nothing_was_compared(old: Report, new: Report) -> str | None:
    if not old.cases:
        return "A has no cases" if old.complete else "A is incomplete, and has no cases"
    if not new.cases:
        return "B has no cases"
    if not {case.id for case in old.cases} & {case.id for case in new.cases}:
        return "A and B have no case in common" + ("" if old.complete else ", and A is incomplete")
    return None


def _describe(path: Path, report: Report) -> str:
    targets = "".join(f", on {describe_target(target)}" for target in report.targets)
    return f"{path}, {len(report.cases):,} cases{targets}{'' if report.complete else ' (incomplete)'}"


def _print_section(change: DifferenceKind, found: list[Difference], most: int | None) -> None:
    print(f"\n{change.value} ({len(found):,}):")
    for difference in found[:most]:
        print(printable(f"  {difference.subject}  {difference.note}"))
    if most and len(found) > most:
        print(f"  and {len(found) - most:,} more; --all lists them")
