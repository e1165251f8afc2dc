"""Times `specrun.grade` with an empty cache, for docs/measurements.md.

python benchmarks/speed/grading.py many [--count 200]
python benchmarks/speed/grading.py solutions FOLDER...

Each folder has a `problem.py` in KernelBench's format. Its other Python files, at any depth, are solutions.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

import specrun

PROBLEM = """
import torch

class Model(torch.nn.Module):
    def forward(self, x):
        return torch.softmax(x, dim=1)

def get_inputs():
    return [torch.rand(64, 1000)]

def get_init_inputs():
    return []
"""
CANDIDATE = """
import torch, triton, triton.language as tl

@triton.jit
def softmax_{number}(x, out, N, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    at = tl.program_id(0) * N + i
    row = tl.load(x + at, i < N, other={padding})
    e = tl.exp(row - tl.max(row))
    tl.store(out + at, e / tl.sum(e), i < N)

class ModelNew(torch.nn.Module):
    def forward(self, x):
        out = torch.empty_like(x := x.contiguous())
        softmax_{number}[(len(x),)](x, out, x.shape[1], triton.next_power_of_2(x.shape[1]))
        return out
"""


def many(count, folder):
    """No two candidates share a binary, and every fourth is wrong."""
    problem = folder / "problem.py"
    problem.write_text(PROBLEM)
    are_right = [number % 4 > 0 for number in range(count)]
    paddings = ['-float("inf")' if is_right else "0.0" for is_right in are_right]
    sources = [CANDIDATE.format(number=number, padding=padding) for number, padding in enumerate(paddings)]
    started = time.perf_counter()
    grades = specrun.grade(problem, sources)
    verdicts = Counter(grade.verdict.value for grade in grades)
    print(f"{count} candidates in {time.perf_counter() - started:.1f} s: {dict(verdicts)}")
    assert [grade.passed for grade in grades] == are_right


def timed(problem, solutions):
    started = time.perf_counter()
    grades = specrun.grade(problem, solutions, torch_share=1)
    return time.perf_counter() - started, grades


def solutions(folders):
    """One at a time. A problem's reference is evaluated once, and the first one pays for starting too."""
    own, with_reference = [], []
    for folder in folders:
        problem = folder / "problem.py"
        reference, _ = timed(problem, [])
        print(f"{problem}: {reference:.1f} s")
        files = sorted(set(folder.rglob("*.py")) - {problem})
        for file in files:
            seconds, [grade] = timed(problem, [file])
            own.append(seconds)
            with_reference.append(seconds + reference / len(files))
            print(f"{file}: {seconds:.1f} s, {grade.verdict.value} {grade.code} {grade.message}", flush=True)
    for name, times in (("Without", own), ("With", with_reference)):
        print(f"{name} the references: the median is {statistics.median(times):.1f} s, the most {max(times):.1f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parts = parser.add_subparsers(dest="part", required=True)
    parts.add_parser("many").add_argument("--count", type=int, default=200)
    parts.add_parser("solutions").add_argument("folders", nargs="+", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.environ["TRITON_CACHE_DIR"] = os.path.join(folder, "cache")
        if options.part == "many":
            many(options.count, Path(folder))
        else:
            solutions(options.folders)


if __name__ == "__main__":
    main()
