"""Runs honest kernels and planted bugs under many seeds, and prints the tables of docs/measurements.md.

python benchmarks/calibration/calibrate.py [--seeds 50] [--bug-seeds 3] [--match TEXT] [--results FILE]
"""

import argparse
import json
import multiprocessing
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from specrun.model.checks import Level
from specrun.model.settings import Settings
from specrun.pool import hardware, tasks
from specrun.pool.backlog import Job
from specrun.pool.fork_servers import ForkServers
from specrun.pool.pool import Pool
from specrun.spec import load_spec
from specrun.subjects.context import Context
from specrun.util.capture import Capture

DTYPES = ("float16", "bfloat16", "float32", "float64")
SIZES = ("count", "terms", "columns", "K", "length")
PLAIN = {"defaults": "`assert_close`", "1e-2": "at 1e-2"}
FAILURES = ("failed", "crashed", "timeout", "error")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=50, help="for each honest case at the level standard")
    parser.add_argument("--bug-seeds", type=int, default=3, help="for all else")
    parser.add_argument("--match", default="", help="only the cases whose id holds this text")
    parser.add_argument("--results", type=Path, help="keeps each result as it comes; what it holds is not run again")
    options = parser.parse_args()
    spec = load_spec(Path(__file__).with_name("calibration.yaml"))
    if spec.problems:
        sys.exit("\n".join(map(str, spec.problems)))
    cases = [ref.build() for ref in spec.cases if options.match in ref.name]
    with tempfile.TemporaryDirectory() as folder:
        results = Results(options.results or Path(folder, "results.jsonl"))
        measure(cases, options, results, Path(folder))
    print(f"On {' and '.join(dict.fromkeys(each['target'] for each in results.rows))}.\n")
    print_honest([case for case in cases if is_honest(case)], results)
    print_bugs([case for case in cases if not is_honest(case)], results)
    wrong = [each for each in results.rows if is_misjudged(each)]
    for each in wrong[:40]:
        print(f"{each['case']}, seed {each['seed']}, {each['test']}: {each['verdict']}: {each['message']}")
    sys.exit(bool(wrong))


class Results:
    """A row for each test of a case under a seed. A test is a level, or one of PLAIN."""

    def __init__(self, file):
        self.file = file
        self.rows = [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []

    def add(self, case, seed, test, **fields):
        self.rows.append({"case": case.name, "honest": is_honest(case), "seed": seed, "test": test, **fields})
        with self.file.open("a") as file:
            print(json.dumps(self.rows[-1]), file=file)

    def missing(self, cases, seeds, test):
        """Seed by seed, so that the first round holds every kernel."""
        done = {(each["case"], each["seed"]) for each in self.rows if each["test"] == test}
        return [(case, seed) for seed in range(seeds) for case in cases if (case.name, seed) not in done]

    def of(self, cases, test):
        by_name = {case.name: case for case in cases}
        rows = [each for each in self.rows if each["test"] == test and each["verdict"] != "skipped"]
        return [(by_name[each["case"]], each) for each in rows if each["case"] in by_name]


def measure(cases, options, results, folder):
    honest, bugs = [case for case in cases if is_honest(case)], [case for case in cases if not is_honest(case)]
    few = options.bug_seeds
    for level, seeds in ((Level.THOROUGH, few), (Level.BASIC, 0), (Level.STANDARD, options.seeds)):
        if runs := results.missing(bugs, few, level) + results.missing(honest, seeds, level):
            with_specrun(runs, level, results, folder)
    ran = {each["case"] for each in results.rows if each["verdict"] != "skipped"}
    if runs := results.missing([case for case in cases if case.name in ran], few, "defaults"):
        with_plain_tests(runs, results, folder)


def is_honest(case):
    return case.axes["bug"] == "none"


def is_misjudged(row):
    return row["test"] not in PLAIN and row["verdict"] in FAILURES and (row["honest"] or row["verdict"] != "failed")


def seeded(runs):
    return [replace(case, seed=case.seed + seed) for case, seed in runs]


def servers_for(folder, level):
    return closing(ForkServers(Settings(folder, level=level, runners=max(1, hardware.processes() - 2))))


def with_specrun(runs, level, results, folder):
    with servers_for(folder, level) as servers:
        pool, jobs = Pool(servers, len(runs)), [Job(lambda case=case: case) for case in seeded(runs)]
        pool.compile_ahead([job for job, (_, seed) in zip(jobs, runs, strict=True) if seed == 0])
        pool.plan(jobs)
        for (case, seed), job in zip(runs, jobs, strict=True):
            outcome = pool.outcome(job)
            results.add(
                case,
                seed,
                level,
                target=str(pool.target()),
                verdict=outcome.verdict,
                message=outcome.findings[0].message if outcome.findings else "",
                seconds=round(outcome.seconds - outcome.compile_seconds, 2),
                used=max((each.bound_used for each in outcome.measurements), default=0),
            )


def with_plain_tests(runs, results, folder):
    with servers_for(folder, Level.BASIC) as servers:
        target = Pool(servers, 1).target()
    with ProcessPoolExecutor(max(1, hardware.processes() // 3), multiprocessing.get_context("spawn")) as processes:
        outcomes = processes.map(partial(plain_test, target, folder), seeded(runs), chunksize=16)
        for (case, seed), failures in zip(runs, outcomes, strict=True):
            for test, failed in failures.items():
                results.add(case, seed, test, target=str(target), verdict="failed" if failed else "passed")


@cache
def context_for(target, folder):
    import torch

    torch.set_num_threads(1)
    return Context(target, tasks.enter(target), Settings(folder), Capture())


def plain_test(target, folder, case):
    context = context_for(target, folder)
    from plain import plain_failures

    return plain_failures(case, context)


def print_honest(cases, results):
    header("Honest kernel", *DTYPES, "False failures: `standard`", "`thorough`", *PLAIN.values())
    for entry in dict.fromkeys(case.entry for case in cases):
        own, used = [case for case in cases if case.entry == entry], defaultdict(float)
        for case, each in results.of(own, Level.STANDARD):
            used[case.axes["dtype"]] = max(used[case.axes["dtype"]], each["used"])
        tests = (Level.STANDARD, Level.THOROUGH, *PLAIN)
        failures = [[each["verdict"] in FAILURES for _, each in results.of(own, test)] for test in tests]
        row(entry, *(f"{used[dtype]:.2f}" for dtype in DTYPES), *(f"{sum(each)} of {len(each)}" for each in failures))
    print()


def print_bugs(cases, results):
    header("Kernel", "Planted bug", "Size", *(f"`{level}`" for level in Level), *PLAIN.values())
    table = {
        bug: [in_words(results.of([case for case in cases if bug_of(case) == bug], test)) for test in (*Level, *PLAIN)]
        for bug in dict.fromkeys(map(bug_of, cases))
    }
    for bug, cells in table.items():
        row(*bug, *cells)
    missed = [sum("missed" in cell for cell in column) for column in zip(*table.values(), strict=True)]
    row("", "**Missed in some dtype**", "", *(f"{count} of {len(table)}" for count in missed))
    print()


def bug_of(case):
    size = next(case.axes[name] for name in SIZES if name in case.axes)
    return case.entry, case.axes["bug"].replace("_", " "), f"{size:,}"


def in_words(runs):
    caught = defaultdict(list)
    for case, each in runs:
        caught[case.axes["dtype"]].append(each["verdict"] in FAILURES)
    missed = {dtype: runs for dtype, runs in caught.items() if not all(runs)}
    if not caught:
        return "not run"
    if not any(any(runs) for runs in caught.values()):
        return "**missed**"
    parts = [dtype + (f" ({runs.count(False)} of {len(runs)})" if any(runs) else "") for dtype, runs in missed.items()]
    return f"**missed** in {', '.join(parts)}" if missed else "caught"


def header(*titles):
    row(*titles)
    print("|" + "---|" * len(titles))


def row(*cells):
    print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
