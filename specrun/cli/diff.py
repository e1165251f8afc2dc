"""Compare two JSON reports. The exit status is 1 if the second is worse, and 2 if they cannot be compared."""

import argparse
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from specrun.cli.reports import read
from specrun.report.diff import Change, Difference, differences, levels, missing_folder, moved_into, same_data
from specrun.report.performance import Times, new_spills
from specrun.report.records import Report, describe_target
from specrun.report.timings import TOLERANCE
from specrun.util.wording import printable

SHOWN = 20
_ALLOWABLE = {
    "accuracy": Change.ACCURACY,
    "skipped": Change.SKIPPED,
    "gone": Change.GONE,
    "spills": Change.SPILLS,
    "slower": Change.SLOWER,
    "untimed": Change.UNTIMED,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", type=Path, metavar="A", help="the report to compare with")
    parser.add_argument("new", type=Path, metavar="B", help="the report to judge")
    parser.add_argument(
        "--allow", choices=_ALLOWABLE, action="append", default=[], help="a kind of change that is not to fail"
    )
    parser.add_argument(
        "--factor", type=_factor, default=2.0, metavar="N", help="how many times an error may grow (default: 2)"
    )
    parser.add_argument(
        "--percent",
        type=_percent,
        default=100 * TOLERANCE,
        metavar="N",
        help="the smallest change of a time that counts (default: %(default)g)",
    )
    parser.add_argument("--across-devices", action="store_true", help="compare times even of different GPUs")
    parser.add_argument("--all", action="store_true", help=f"list every case, not {SHOWN} of each kind")


def _factor(text: str) -> float:
    try:
        if 1 <= float(text) < float("inf"):
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"'{text}' is not a number, 1 or more")


def _percent(text: str) -> float:
    with suppress(ValueError):
        if 0 < (number := float(text.removesuffix("%"))) < float("inf"):
            return number
    raise argparse.ArgumentTypeError(f"'{text}' is not a number above 0")


def run(arguments: argparse.Namespace) -> int:
    old, new = read(arguments.old), read(arguments.new)
    print(printable(f"A: {_describe(arguments.old, old)}"), printable(f"B: {_describe(arguments.new, new)}"), sep="\n")
    old, new = _from_one_folder(old, new)
    if not same_data(old, new):
        print("accuracy is not compared: the runs had different seeds")
    if levels(old) != levels(new):
        print(printable(f"the runs made different checks: A at the level {levels(old)}, B at {levels(new)}"))
    found: dict[Change, list[Difference]] = defaultdict(list)
    times = Times(old, new, arguments.percent / 100, across_devices=arguments.across_devices)
    for remark in times.remarks():
        print(printable(remark))
    for difference in (*differences(old, new, arguments.factor), *new_spills(old, new), *times.differences):
        found[difference.change].append(difference)
    changes = [change for change in Change if change in found]
    for change in changes:
        _print_section(change, found[change], None if arguments.all else SHOWN)
    if times.counts:
        print(f"\ntimes: {', '.join(f'{count:,} {speed.value}' for speed, count in times.counts.most_common())}")
    allowed = [_ALLOWABLE[word] for word in arguments.allow]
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


def _print_section(change: Change, found: list[Difference], most: int | None) -> None:
    print(f"\n{change.value} ({len(found):,}):")
    for difference in found[:most]:
        print(printable(f"  {difference.subject}  {difference.note}"))
    if most and len(found) > most:
        print(f"  and {len(found) - most:,} more; --all lists them")
