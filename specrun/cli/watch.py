"""Run specs, then rerun the cases that each save affects, until Ctrl-C."""

import argparse
import math
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from specrun.cli.lookup import load, load_all, project_of
from specrun.cli.options import Keywords, add_keywords
from specrun.cli.serving import serving
from specrun.model.options import DECIDING, add_options, rerun_command
from specrun.pool.backlog import Job
from specrun.report.advice import sentences
from specrun.report.text import describe_failure
from specrun.spec import CaseRef
from specrun.spec.files import absolute
from specrun.tools.watch.changes import Tracker
from specrun.tools.watch.rounds import Rounds, Stale
from specrun.util.errors import CommandError
from specrun.util.wording import counted

LOOK_SECONDS = 0.05
SETTLE_SECONDS = 0.02  # an editor may empty a file before it fills it
PATIENCE_SECONDS = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="specs or folders")
    add_keywords(parser)
    add_options(parser.add_argument, (*DECIDING, "--spec-jobs"))


def run(arguments: argparse.Namespace) -> int:
    keywords = Keywords(arguments.k)
    paths = list(map(absolute, arguments.paths))
    if missing := [
        problem for spec in load_all(path for path in paths if not path.exists()) for problem in spec.problems
    ]:
        raise CommandError("\n".join(map(str, missing)))
    with serving(project_of(paths[0]), arguments) as servers:
        _watch(Tracker(lambda: _specs_in(paths), load), Rounds(servers), keywords, arguments)
    return 0


def _specs_in(paths: list[Path]) -> Iterator[Path]:
    for path in paths:
        yield from project_of(path).specs_under(path) if path.is_dir() else [path] * path.exists()


def _watch(tracker: Tracker, rounds: Rounds, keywords: Keywords, arguments: argparse.Namespace) -> None:
    print(f"specrun: on {rounds.target()}", flush=True)
    while True:
        looking = time.perf_counter()
        if not tracker.changed_specs():
            time.sleep(_pause_after(looking))
            continue
        time.sleep(SETTLE_SECONDS)
        changes = tracker.changes(tracker.changed_specs())
        for problem in changes.problems:
            print(problem)
        cases = {name: ref for name, ref in changes.cases.items() if keywords.select(ref)}
        verdicts = _run_round(cases, tracker, rounds, arguments) if cases else Counter()
        if unfinished := list(cases)[verdicts.total() :]:
            tracker.reopen(unfinished)
            print(f"specrun: a save cancelled {counted(len(unfinished), 'case')}, from {unfinished[0]}", flush=True)
            continue
        counts = ", ".join(f"{verdict}: {count}" for verdict, count in verdicts.most_common()) or "no case is affected"
        broken = f"{counted(len(changes.problems), 'problem')}; " if changes.problems else ""
        print(f"specrun: {broken}{counts} ({time.perf_counter() - looking:.1f} s); watching", flush=True)


def _pause_after(looking: float) -> float:
    return max(LOOK_SECONDS, 4 * (time.perf_counter() - looking))  # a large tree is looked at less often


class _Lookout:
    """While a round waits for a case: ends it after a save, and names a case that takes long."""

    def __init__(self, tracker: Tracker, jobs: Mapping[str, Job]) -> None:
        self._tracker, self._jobs = tracker, jobs
        self._next_look = 0.0
        self._since: dict[str, float] = {}

    def __call__(self) -> None:
        looking = time.perf_counter()
        if looking < self._next_look:
            return
        if self._tracker.changed_specs():
            raise Stale
        for name in (name for name, job in self._jobs.items() if job.running):
            if looking - self._since.setdefault(name, looking) > PATIENCE_SECONDS:
                self._since[name] = math.inf
                print(f"specrun: still running {name}; a save cancels it", flush=True)
        self._next_look = time.perf_counter() + _pause_after(looking)


def _run_round(
    cases: dict[str, CaseRef], tracker: Tracker, rounds: Rounds, arguments: argparse.Namespace
) -> Counter[str]:
    verdicts: Counter[str] = Counter()
    jobs = {name: Job(ref.build, ref.resize, varies=ref.varies) for name, ref in cases.items()}
    outcomes = rounds.run(list(jobs.values()), _Lookout(tracker, jobs))
    for outcome, (name, job) in zip(outcomes, jobs.items(), strict=False):
        verdicts[outcome.verdict] += 1
        print(outcome.verdict, name + (f": {outcome.reason}" if outcome.verdict in ("skipped", "xfailed") else ""))
        if outcome.verdict.is_failure:
            print(describe_failure(job.case_behind(outcome), outcome, rerun_command(name, arguments)))
        said = [
            outcome.stdout,
            outcome.stderr,
            *(f"WeakCheck: {weakness}\n" for weakness in sentences(outcome.weaknesses)),
        ]
        print("".join(said), end="", flush=True)
    return verdicts
