"""Run specs, then rerun the cases that each save affects, until Ctrl-C."""

import argparse
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from specrun.cli.lookup import load, load_all, project_of
from specrun.cli.serving import serving
from specrun.model.options import DECIDING, add_options, rerun_command
from specrun.pool.backlog import Job
from specrun.report.text import describe_failure
from specrun.spec.files import absolute
from specrun.tools.watch.changes import Changes, Tracker
from specrun.tools.watch.rounds import Rounds
from specrun.util.errors import CommandError
from specrun.util.wording import counted

LOOK_SECONDS = 0.05
SETTLE_SECONDS = 0.02  # an editor may empty a file before it fills it


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="specs or folders")
    add_options(parser.add_argument, DECIDING)


def run(arguments: argparse.Namespace) -> int:
    paths = list(map(absolute, arguments.paths))
    if missing := [
        problem for spec in load_all(path for path in paths if not path.exists()) for problem in spec.problems
    ]:
        raise CommandError("\n".join(map(str, missing)))
    with serving(project_of(paths[0]), arguments) as servers:
        _watch(Tracker(lambda: _specs_in(paths), load), Rounds(servers), arguments)
    return 0


def _specs_in(paths: list[Path]) -> Iterator[Path]:
    for path in paths:
        yield from project_of(path).specs_under(path) if path.is_dir() else [path] * path.exists()


def _watch(tracker: Tracker, rounds: Rounds, arguments: argparse.Namespace) -> None:
    print(f"specrun: on {rounds.target()}", flush=True)
    while True:
        looking = time.perf_counter()
        if not tracker.changed_specs():
            time.sleep(max(LOOK_SECONDS, 4 * (time.perf_counter() - looking)))  # a large tree is looked at less often
            continue
        time.sleep(SETTLE_SECONDS)
        changes = tracker.changes(tracker.changed_specs())
        for problem in changes.problems:
            print(problem)
        counts = _run_round(changes, rounds, arguments) if changes.cases else "no case is affected"
        broken = f"{counted(len(changes.problems), 'problem')}; " if changes.problems else ""
        print(f"specrun: {broken}{counts} ({time.perf_counter() - looking:.1f} s); watching", flush=True)


def _run_round(changes: Changes, rounds: Rounds, arguments: argparse.Namespace) -> str:
    verdicts: Counter[str] = Counter()
    jobs = [Job(ref.build, ref.resize if ref.varies else None) for ref in changes.cases.values()]
    for outcome, name, job in zip(rounds.run(jobs), changes.cases, jobs, strict=True):
        verdicts[outcome.verdict] += 1
        print(outcome.verdict, name + (f": {outcome.reason}" if outcome.verdict in ("skipped", "xfailed") else ""))
        if outcome.verdict.is_failure:
            print(describe_failure(job.case_behind(outcome), outcome, rerun_command(name, arguments)))
        said = [outcome.stdout, outcome.stderr, *(f"WeakCheck: {weakness}\n" for weakness in outcome.weaknesses)]
        print("".join(said), end="", flush=True)
    return ", ".join(f"{verdict}: {count}" for verdict, count in verdicts.most_common())
