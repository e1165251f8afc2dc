"""Runs honest kernels and planted bugs under many seeds, and prints the tables of docs/tolerance.md.

python benchmarks/calibration/calibrate.py [--seeds 50] [--bug-seeds 10] [--match TEXT]
"""

import argparse
import multiprocessing
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from specrun.model.outcome import Verdict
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=50, help="for each honest case")
    parser.add_argument("--bug-seeds", type=int, default=3, help="for each planted bug, and for the plain tests")
    parser.add_argument("--match", default="", help="only the cases whose id holds this text")
    options = parser.parse_args()
    spec = load_spec(Path(__file__).with_name("calibration.yaml"))
    if spec.problems:
        sys.exit("\n".join(map(str, spec.problems)))
    cases = [ref.build() for ref in spec.cases if options.match in ref.name]
    runs = seeded(cases, lambda case: options.seeds if is_honest(case) else options.bug_seeds)
    plain_runs = seeded(cases, lambda case: options.bug_seeds)
    with tempfile.TemporaryDirectory() as folder:
        target, outcomes = with_specrun(runs, len(cases), Path(folder))
        skipped = {case.name for case, outcome in zip(runs, outcomes, strict=True) if outcome.verdict == "skipped"}
        plain_runs = [case for case in plain_runs if case.name not in skipped]
        plain = with_plain_tests(plain_runs, target, Path(folder))
    judged = [(case, outcome) for case, outcome in zip(runs, outcomes, strict=True) if outcome.verdict != "skipped"]
    print(f"On {target}; {options.seeds} seeds for honest kernels, {options.bug_seeds} for the rest.\n")
    print_honest(judged, list(zip(plain_runs, plain, strict=True)))
    print_bugs(judged, list(zip(plain_runs, plain, strict=True)))
    wrong = [(case, outcome) for case, outcome in judged if is_misjudged(case, outcome)]
    for case, outcome in wrong[:40]:
        print(f"{case.name}: {outcome.verdict}: {outcome.findings[0].message} {outcome.findings[0].details[:1]}")
    sys.exit(bool(wrong))


def is_honest(case):
    return case.axes["bug"] == "none"


def is_misjudged(case, outcome):
    return outcome.verdict.is_failure and (is_honest(case) or outcome.verdict is not Verdict.FAILED)


def seeded(cases, count):
    """Seed by seed, so that the first round holds every kernel."""
    most = max(map(count, cases))
    return [replace(case, seed=case.seed + seed) for seed in range(most) for case in cases if seed < count(case)]


def with_specrun(runs, distinct, folder):
    servers = ForkServers(Settings(folder, runners=max(1, hardware.processes() // 2)))
    try:
        pool, jobs = Pool(servers, len(runs)), [Job(lambda case=case: case) for case in runs]
        pool.compile_ahead(jobs[:distinct])
        pool.plan(jobs)
        return pool.target(), [pool.outcome(job) for job in jobs]
    finally:
        servers.close()


def with_plain_tests(runs, target, folder):
    with ProcessPoolExecutor(max(1, hardware.processes() // 3), multiprocessing.get_context("spawn")) as processes:
        return list(processes.map(partial(plain_test, target, folder), runs, chunksize=16))


@cache
def context_for(target, folder):
    import torch

    torch.set_num_threads(1)
    return Context(target, tasks.enter(target), Settings(folder), Capture())


def plain_test(target, folder, case):
    context = context_for(target, folder)
    from plain import plain_failures

    return plain_failures(case, context)


def print_honest(judged, plain):
    header("Honest kernel", *DTYPES, "False failures: specrun", "`assert_close`", "at 1e-2")
    for entry in dict.fromkeys(case.entry for case, _ in judged):
        ours = [(case, outcome) for case, outcome in judged if case.entry == entry and is_honest(case)]
        theirs = [failed for case, failed in plain if case.entry == entry and is_honest(case)]
        used = defaultdict(float)
        for case, outcome in ours:
            used[case.axes["dtype"]] = max(used[case.axes["dtype"]], 0, *(m.bound_used for m in outcome.measurements))
        failures = [[outcome.verdict.is_failure for _, outcome in ours]]
        failures += [[failed[name] for failed in theirs] for name in ("defaults", "1e-2")]
        row(entry, *(f"{used[dtype]:.2f}" for dtype in DTYPES), *(f"{sum(each)} of {len(each)}" for each in failures))
    print()


def print_bugs(judged, plain):
    caught = defaultdict(lambda: defaultdict(list))
    for case, outcome in judged:
        caught[bug_of(case), "specrun"][case.axes["dtype"]].append(outcome.verdict.is_failure)
    for case, failed in plain:
        for name, value in failed.items():
            caught[bug_of(case), name][case.axes["dtype"]].append(value)
    header("Kernel", "Planted bug", "Size", "specrun's defaults", "`assert_close`", "at 1e-2")
    for bug in dict.fromkeys(bug_of(case) for case, _ in judged if not is_honest(case)):
        row(*bug, *(in_words(caught[bug, name]) for name in ("specrun", "defaults", "1e-2")))
    print()


def bug_of(case):
    size = next(case.axes[name] for name in SIZES if name in case.axes)
    return case.entry, case.axes["bug"].replace("_", " "), f"{size:,}"


def in_words(caught):
    missed = {dtype: runs for dtype, runs in caught.items() if not all(runs)}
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
