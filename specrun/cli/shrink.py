"""Find the smallest case that fails as this one does, and print it as an entry to paste beside the other."""

import argparse
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, islice
from typing import NamedTuple

from specrun.cli.lookup import case_id, find_case, project_of
from specrun.cli.serving import serving
from specrun.conditions.domain import Domain, describe_sizes
from specrun.model.case import Case
from specrun.model.location import display_path
from specrun.model.options import DECIDING, add_options, rerun_command
from specrun.model.outcome import Kind, Outcome
from specrun.model.settings import Settings
from specrun.model.signals import SpecError
from specrun.pool.backlog import Job
from specrun.pool.pool import Pool
from specrun.report.text import describe_failure
from specrun.spec import CaseRef, Spec
from specrun.spec.loading import entry_loader
from specrun.tools.shrink.drafts import Drafter, NoSuchCase
from specrun.tools.shrink.shrinker import Attempt, OutOfTime, Shrinker, named_ranges
from specrun.util.errors import CommandError
from specrun.util.wording import counted, did_you_mean, printable

BUDGET = 120.0  # seconds
NAMES_TRIED = 4
INTERRUPTED = 130


class Shrunk(NamedTuple):
    best: Attempt
    status: int


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="a case's id, as 'specrun list' prints it")
    add_search_options(parser)
    add_options(parser.add_argument, DECIDING)


def add_search_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--axis",
        action="append",
        type=_axis,
        default=[],
        metavar="NAME[=LOWEST]",
        help="shrink this axis too, down to LOWEST or 1; may repeat",
    )
    parser.add_argument("--budget", type=_seconds, metavar="SECONDS", help=f"for shrinking (default: {BUDGET:g})")


def _axis(text: str) -> tuple[str, int]:
    if not (match := re.fullmatch(r"(\w+)(?:=([0-9]{1,18}))?", text)):
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME or NAME=LOWEST, such as K=16")
    return match[1], int(match[2] or 1)


def _seconds(text: str) -> float:
    if not re.fullmatch(r"[0-9]*\.?[0-9]+", text) or not float(text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a number of seconds, more than 0")
    return float(text)


def run(arguments: argparse.Namespace) -> int:
    spec, ref = find_case(arguments.id)
    best, status = shrunk(spec, ref, arguments)
    case = best.written.case
    _say(describe_failure(case, best.outcome, rerun_command(f"{display_path(spec.path)}::{case.name}", arguments)))
    where = "in place of the entry, whose name gives it its data" if case.entry == ref.entry else "under `tests`"
    _say(f"\nspecrun: paste this into {display_path(spec.path)} {where}:\n")
    sys.stdout.write(best.written.text)
    return status


def shrunk(spec: Spec, ref: CaseRef, arguments: argparse.Namespace) -> Shrunk:
    """Progress goes to standard error."""
    case, lowest = ref.build(), dict(arguments.axis)
    _check_axes(case, lowest)
    drafter = Drafter(ref, entry_loader(spec.path, project_of(spec.path).template_dirs))
    with _pool(spec, arguments) as (pool, settings):
        _say(f"specrun: running {printable(case_id(spec, ref))} on {pool.target()}")
        failure = _failure(pool, ref)

        def run_alone(attempt: Case) -> Outcome:
            return next(pool.run([Job(lambda: attempt)]))

        ranges = named_ranges(case, lowest)
        domain = Domain(ranges, {**pool.target().names, **case.axes})
        start = Domain(ranges, {**case.axes, **(failure.sizes or {})}).listed
        if not ranges and (names := _size_axes(case)):
            _say(
                f"specrun: the entry has no `vary`, so its sizes stay; --axis names those to shrink: {', '.join(names)}"
            )
        progress = _Progress([each.axis for each in ranges])
        shrinker = Shrinker(drafter, failure, run_alone, arguments.budget or BUDGET, progress.show)
        status, ending = 0, "done"
        try:
            if not shrinker.start(_names(spec, ref)):
                raise CommandError(f"{ref.name} did not fail in the same way again, so it cannot be shrunk")
            shrinker.shrink(domain, start, settings.level)
        except (NoSuchCase, SpecError) as error:
            raise CommandError(f"{ref.name} cannot be shrunk: {printable(str(error))}") from None
        except OutOfTime:
            ending = "out of time (--budget gives more), so this is only the best so far"
        except KeyboardInterrupt:
            if shrinker.best is None:
                raise
            status, ending = INTERRUPTED, "interrupted, so this is only the best so far"
    assert shrinker.best
    _say(f"specrun: {ending}; {counted(shrinker.runs, 'attempt')} in {progress.seconds:.1f} s\n")
    return Shrunk(shrinker.best, status)


def listed_outcome(spec: Spec, ref: CaseRef, arguments: argparse.Namespace) -> Outcome:
    """What pytest would make of the case, its `vary` included."""
    with _pool(spec, arguments) as (pool, _):
        return next(pool.run([Job(ref.build, ref.resize)]))


@contextmanager
def _pool(spec: Spec, arguments: argparse.Namespace) -> Iterator[tuple[Pool, Settings]]:
    with serving(project_of(spec.path), arguments) as servers:
        pool = Pool(servers, 1)
        try:
            yield pool, servers.settings
        finally:
            pool.close()


def _failure(pool: Pool, ref: CaseRef) -> Outcome:
    outcome = next(pool.run([Job(ref.build, ref.resize)]))
    if not outcome.findings or outcome.findings[0].kind is Kind.UNEXPECTED_PASS:
        state = f"is skipped ({printable(outcome.reason)})" if outcome.reason else "does not fail"
        raise CommandError(f"{ref.name} {state} on {pool.target()}, so there is nothing to shrink")
    _say(f"specrun: {outcome.verdict}: {printable(outcome.findings[0].message)}")
    return outcome


def _size_axes(case: Case) -> list[str]:
    values = {name: value if isinstance(value, tuple) else (value,) for name, value in case.axes.items()}
    return [name for name, sizes in values.items() if sizes and all(type(size) is int for size in sizes)]


def _check_axes(case: Case, lowest: dict[str, int]) -> None:
    for name in sorted(lowest.keys() - _size_axes(case)):
        what = f"the axis '{name}' holds no size" if name in case.axes else f"{case.name} has no axis '{name}'"
        raise CommandError(f"--axis: {what}{did_you_mean(name, _size_axes(case), or_list=True)}", status=2)


def _names(spec: Spec, ref: CaseRef) -> list[str]:
    """Free ones first. The entry's own gives the data on which it failed."""
    taken = {each.entry for each in spec.cases}
    names = (f"{ref.entry[:180]}_shrunk{f'_{number}' if number > 1 else ''}" for number in count(1))
    return [*islice((name for name in names if name not in taken), NAMES_TRIED), ref.entry]


class _Progress:
    def __init__(self, axes: list[str]) -> None:
        self._axes, self._started, self._last = axes, time.monotonic(), ""

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def show(self, attempt: Attempt) -> None:
        draft, axes = attempt.draft, attempt.written.case.axes
        parts = [describe_sizes({name: axes[name] for name in self._axes}), draft.config or ""]
        parts += [f"{name}.{key}: {value}" for name, fields in draft.tensors.items() for key, value in fields.items()]
        parts += ["one probe"] if draft.waived else []
        if (line := ", ".join(filter(None, parts))) != self._last:
            _say(f"{self.seconds:6.1f} s  still fails with {printable(line)}")
        self._last = line


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
