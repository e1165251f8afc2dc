"""Times a pytest suite with and without `--spec-audit`, for docs/measurements.md. Start it in the suite's folder.

python benchmarks/speed/audit.py [--runs 3] [--no-warm-up] -- PYTEST_ARGUMENTS
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

# Unless this is set, Inductor moves Triton's cache at the first torch.compile. Which kernels are then found in it
# depends on the order of the tests.
CACHE = Path(os.environ.setdefault("TRITON_CACHE_DIR", str(Path.home() / ".triton" / "cache")))


class Run(NamedTuple):
    seconds: float  # of the whole process
    by_file: Counter  # seconds in its tests and their fixtures
    compiled: int  # binaries that were not in the cache
    status: int  # pytest's


def count_binaries():
    return len(list(CACHE.glob("*/*.cubin")))


def once(arguments):
    with tempfile.TemporaryDirectory() as folder:
        report, binaries, by_file = Path(folder, "junit.xml"), count_binaries(), Counter()
        started = time.perf_counter()
        done = subprocess.run([sys.executable, "-m", "pytest", *arguments, f"--junitxml={report}"], stdout=sys.stderr)
        seconds = time.perf_counter() - started
        for test in ElementTree.parse(report).iter("testcase"):
            by_file[test.get("classname")] += float(test.get("time"))
    return Run(seconds, by_file, count_binaries() - binaries, done.returncode)


def median(runs):
    return sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]


def row(label, plain, audited):
    return f"| {label} | {plain:.1f} s | {audited:.1f} s | {audited / plain:.2f}x |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--no-warm-up", action="store_true", help="both sides have filled the cache already")
    parser.add_argument("arguments", nargs="+")
    options = parser.parse_args()
    sides = options.arguments, [*options.arguments, "--spec-audit"]
    if not options.no_warm_up:
        for side in sides:  # a plain run may compile kernels that an audited one does not
            once(side)
    # The sides take turns, so that a machine whose speed drifts favours neither.
    rounds = [[once(side) for side in sides] for _ in range(options.runs)]
    plain, audited = (median(runs) for runs in zip(*rounds, strict=True))
    print("| | Plain | Audited | Ratio |\n|---|---|---|---|")
    print(row("The whole run", plain.seconds, audited.seconds))
    print(row("Its tests, without start-up", plain.by_file.total(), audited.by_file.total()))
    for name, seconds in sorted(plain.by_file.items()):
        if seconds:
            print(row(name, seconds, audited.by_file[name]))
    if any(run.status for runs in rounds for run in runs):
        sys.exit("Not every run passed; see pytest's output above.")
    if plain.compiled or audited.compiled:
        sys.exit(f"The cache was not warm: the runs compiled {plain.compiled} and {audited.compiled} kernels.")


if __name__ == "__main__":
    main()
