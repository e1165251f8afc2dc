"""Find the smallest case that fails as this one does, and print it as an entry to paste beside the other."""

import argparse
import re
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import count, islice
from typing import NamedTuple

from specrun.cli.lookup import case_id, find_case, project_of
from specrun.cli.options import SECONDS
from specrun.cli.serving import serving
from specrun.conditions.domain import Domain, describe_sizes
from specrun.model.case import Case
from specrun.model.location import display_path
from specrun.model.options import DECIDING, add_options, is_exploring, rerun_command
from specrun.model.outcome import Kind, Outcome
from specrun.model.signals import SpecError
from specrun.model.target import Target
from specrun.pool.backlog import Job
from specrun.pool.fork_servers import ForkServers
from specrun.pool.pool import Pool
from specrun.report.text import describe_failure
from specrun.search.budget import TimeBudget
from specrun.search.entries import Entries, NoSuchCase
from specrun.search.neighbours import Neighbour, listed_sizes
from specrun.search.smaller import named_ranges
from specrun.spec import CaseRef, Spec
from specrun.tools.dependencies import may_keep_state
from specrun.tools.explore.specs import Exploration, explored
from specrun.tools.shrink import Attempt, BudgetSpent, Shrinker
from specrun.util.errors import INTERRUPTED, CommandError
from specrun.util.wording import counted, did_you_mean, printable

BUDGET = 120.0  # seconds
NAMES_TRIED = 4


class Shrunk(NamedTuple):
    best: Attempt
    status: int


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="a case's id, as 'specrun list' prints it")
    add_search_options(parser)
    add_options(parser.add_argument, DECIDING)


def add_search_options(parser: argparse.ArgumentParser) -> None:
    add_options(parser.add_argument, ["--spec-explore", "--spec-explore-time"])
    parser.add_argument(
        "--axis",
        action="append",
        type=_axis,
        default=[],
        metavar="NAME[=LOWEST]",
        help="shrink this axis too, down to LOWEST or 1; may repeat",
    )
    parser.add_argument("--budget", type=SECONDS, metavar="SECONDS", help=f"for shrinking (default: {BUDGET:g})")


def _axis(text: str) -> tuple[str, int]:
    if not (match := re.fullmatch(r"(\w+)(?:=([0-9]{1,18}))?", text)):
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME or NAME=LOWEST, such as K=16")
    return match[1], int(match[2] or 1)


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
    with _pool(spec, arguments) as pool:
        _say(f"specrun: running {printable(case_id(spec, ref))} on {pool.target()}")
        failure, first = _failure(pool, ref, arguments)
        ranges = named_ranges(case, lowest)
        domain = Domain(ranges, {**pool.target().names, **case.axes})
        start = Domain(ranges, {**case.axes, **first.axes}).listed
        if not ranges and (names := _size_axes(case)):
            _say(
                f"specrun: the entry has no `vary`, so its sizes stay; --axis names those to shrink: {', '.join(names)}"
            )
        progress = _Commentary([each.axis for each in ranges])
        shrinker = Shrinker(Entries(ref), failure, pool.attempt, arguments.budget or BUDGET, progress.show)
        status, ending = 0, "done"
        try:
            if not shrinker.start(_names(spec, ref), first):
                raise CommandError(f"{ref.name} did not fail in the same way again, so it cannot be shrunk")
            shrinker.shrink(domain, start, pool.settings.level)
        except (NoSuchCase, SpecError) as error:
            raise CommandError(f"{ref.name} cannot be shrunk: {printable(str(error))}") from None
        except BudgetSpent:
            ending = "out of time (--budget gives more), so this is only the best so far"
        except KeyboardInterrupt:
            if shrinker.best is None:
                raise
            status, ending = INTERRUPTED, "interrupted, so this is only the best so far"
    assert shrinker.best
    _say(f"specrun: {ending}; {counted(shrinker.runs, 'attempt')} in {progress.seconds:.1f} s\n")
    return Shrunk(shrinker.best, status)


def listed_outcome(spec: Spec, ref: CaseRef, arguments: argparse.Namespace) -> Outcome:
    """What pytest would make of the case, its `vary` and any exploring included."""
    with _pool(spec, arguments) as pool:
        return pool.as_under_pytest(ref, arguments).outcome


class _Child:
    """Runs cases one after another in one process, but lets none fail of what an earlier one left there."""

    def __init__(self, servers: ForkServers) -> None:
        self._servers, self.settings = servers, servers.settings
        self._pool, self._is_used = Pool(servers, 1), False

    def target(self) -> Target:
        return self._pool.target()

    def outcome(self, job: Job) -> Outcome:
        self._is_used = True
        return next(self._pool.run([job]))

    def as_under_pytest(self, ref: CaseRef, arguments: argparse.Namespace) -> Exploration:
        outcome = self.outcome(Job(ref.build, ref.resize))
        if not is_exploring(arguments):
            return Exploration(outcome)
        budget = TimeBudget(arguments.spec_explore_time, searches=1)
        return explored(ref, ref.build(), outcome, self._pool, self.settings, budget)

    def attempt(self, case: Case) -> Outcome:
        is_doubtful = self._is_used and may_keep_state(case)
        outcome = self.outcome(Job(lambda: case))
        if is_doubtful and outcome.verdict.is_failure:
            self.close()
            self._pool = Pool(self._servers, 1)
            return self.outcome(Job(lambda: case))
        return outcome

    def close(self) -> None:
        self._pool.close()


@contextmanager
def _pool(spec: Spec, arguments: argparse.Namespace) -> Iterator[_Child]:
    with serving(project_of(spec.path), arguments) as servers, closing(_Child(servers)) as child:
        yield child


def _failure(pool: _Child, ref: CaseRef, arguments: argparse.Namespace) -> tuple[Outcome, Neighbour]:
    outcome, neighbour = pool.as_under_pytest(ref, arguments)
    if not outcome.findings or outcome.findings[0].kind is Kind.UNEXPECTED_PASS:
        state = f"is skipped ({printable(outcome.reason)})" if outcome.reason else "does not fail"
        raise CommandError(f"{ref.name} {state} on {pool.target()}, so there is nothing to shrink")
    _say(f"specrun: {outcome.verdict}: {printable(outcome.findings[0].message)}")
    return outcome, neighbour or Neighbour(outcome.sizes or {})


def _size_axes(case: Case) -> list[str]:
    return list(dict.fromkeys(each.axis for each in listed_sizes(case)))


def _check_axes(case: Case, lowest: dict[str, int]) -> None:
    for name in sorted(lowest.keys() - _size_axes(case)):
        what = f"the axis '{name}' holds no size" if name in case.axes else f"{case.name} has no axis '{name}'"
        raise CommandError(f"--axis: {what}{did_you_mean(name, _size_axes(case), or_list=True)}", status=2)


def _names(spec: Spec, ref: CaseRef) -> list[str]:
    """Free ones first. The entry's own gives the data on which it failed."""
    taken = {each.entry for each in spec.cases}
    names = (f"{ref.entry[:180]}_shrunk{f'_{nth}' if nth > 1 else ''}" for nth in count(1))
    return [*islice((name for name in names if name not in taken), NAMES_TRIED), ref.entry]


class _Commentary:
    def __init__(self, axes: list[str]) -> None:
        self._axes, self._started, self._last = axes, time.monotonic(), ""

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def show(self, attempt: Attempt) -> None:
        neighbour, axes = attempt.neighbour, attempt.written.case.axes
        parts = [describe_sizes({name: axes[name] for name in self._axes}), neighbour.config or ""]
        parts += [
            f"{name}.{key}: {value}" for name, fields in neighbour.tensors.items() for key, value in fields.items()
        ]
        parts += ["one probe"] if neighbour.waived else []
        if (line := ", ".join(filter(None, parts))) != self._last:
            _say(f"{self.seconds:6.1f} s  still fails with {printable(line)}")
        self._last = line


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
