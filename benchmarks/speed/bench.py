"""Times specrun against hand-written pytest, both in one run with the same plugins, for docs/measurements.md.

python benchmarks/speed/bench.py [--runs 3] [--workers N] [PART ...]
"""

import argparse
import importlib.util
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

from specrun.pool import hardware

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parent.parent
CORE = REPOSITORY / "specs" / "core"
FLOOR = "import torch; torch.zeros(1, device='cuda'); torch.cuda.synchronize()"
TEN_SIZES = [2**power for power in range(1, 11)]
CASE = """\
specrun: 1
tests:
  - name: mark
    matrix:
      offset: {offsets}
    setup: import time; print("now", time.time())
    kernel: |
      @triton.jit
      def mark(out, offset):
          tl.store(out + offset, {value})
    tensors:
      out: {{shape: []}}
    expect: {{out: {value}}}
"""


class Run(NamedTuple):
    seconds: float  # of the whole process
    megabytes: float
    output: str


class Bench:
    def __init__(self, folder, runs, workers):
        self.folder, self.runs, self.workers, self.cache = folder, runs, workers, folder / "cache"
        self.is_warm = False
        self.environment = os.environ | {
            "TRITON_CACHE_DIR": str(self.cache),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTEST_PLUGINS": "specrun.plugin,xdist.plugin",
        }
        (folder / "pytest.ini").write_text("[pytest]\n")
        shutil.copytree(CORE, folder / "specs" / "core")
        shutil.copy(HERE / "by_hand.py", folder / "test_by_hand.py")

    def once(self, *words, cold=False, **environment):
        if cold:
            shutil.rmtree(self.cache, ignore_errors=True)
        with tempfile.TemporaryFile("w+") as output:
            started = time.perf_counter()
            command = [sys.executable, *words]
            process = subprocess.Popen(command, cwd=self.folder, env=self.environment | environment, stdout=output)
            _, status, usage = os.wait4(process.pid, 0)
            seconds, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
            output.seek(0)
            text = output.read()
        if process.returncode and "--tb=no" not in words:
            sys.exit(f"{' '.join(words)} failed:\n{text[-3000:]}")
        print(f"{seconds:6.1f} s  {' '.join(words)}  {' | '.join(text.splitlines()[-2:])}", file=sys.stderr, flush=True)
        return Run(seconds, usage.ru_maxrss / 1024, text)

    def pytest(self, *words, **how):
        return partial(self.once, "-m", "pytest", "-q", *words, **how)

    def specs(self, folder, level, target="gpu", **how):
        return self.pytest(folder, f"--spec-target={target}", f"--spec-level={level}", **how)

    def rounds(self, *sides):
        """Each side's median run. The sides take turns, so that a machine whose speed drifts favours none."""
        results = zip(*([side() for side in sides] for _ in range(self.runs)), strict=True)
        return [sorted(runs)[len(runs) // 2] for runs in results]

    def seconds(self, *sides):
        return [run.seconds for run in self.rounds(*sides)]

    def floor(self):
        return self.once("-c", FLOOR)

    def by_hand_at_best_n(self, shares, **environment):
        """Each share of the cores is tried once, with an empty cache."""
        counts = sorted({self.workers or max(1, int(share * hardware.cores())) for share in shares})
        sides = {count: self.pytest("test_by_hand.py", f"-n{count}", cold=True, **environment) for count in counts}
        best = min(counts, key=lambda count: sides[count]().seconds) if len(counts) > 1 else counts[0]
        return sides[best], f"hand-written, `-n {best}`"

    def warm_up(self, target, **environment):
        """Reads the libraries from the disk, and gives them the bytecode that an ordinary install has."""
        self.environment["PYTHONDONTWRITEBYTECODE"] = ""
        self.environment.setdefault("PYTHONPYCACHEPREFIX", str(self.folder / "bytecode"))
        if not self.is_warm:
            self.pytest("specs/core", "-k", "negation", f"--spec-target={target}")()
            self.pytest("test_by_hand.py", "-k", "unary", **environment)()
        self.is_warm = True


def core(bench):
    bench.warm_up("gpu")
    floor, basic, basic_warm, standard, standard_warm = bench.seconds(
        bench.floor,
        *(bench.specs("specs/core", level, cold=cold) for level in ("basic", "standard") for cold in (True, False)),
    )
    yield within("`specs/core` at `basic`, GPU, empty cache", basic, "the floor", floor, 1.5)
    yield within("The same, warm cache", basic_warm, "the floor", floor, 1.25)
    yield within("`specs/core` at `standard`, GPU, empty cache", standard, "`basic`", basic, 1.3)
    yield within("The same, warm cache", standard_warm, "`basic`", basic_warm, 1.3)


def xdist(bench):
    bench.warm_up("gpu")
    side_by_side, label = bench.by_hand_at_best_n([0.5, 0.75, 1])
    ours, theirs = bench.seconds(bench.specs("specs/core", "standard", cold=True), side_by_side)
    yield faster("`specs/core` at `standard`, GPU, empty cache", ours, label, theirs, 2)


def serial(bench):
    bench.warm_up("gpu")
    ours, ours_warm, theirs, theirs_warm = bench.seconds(
        *(bench.specs("specs/core", "basic", cold=cold) for cold in (True, False)),
        *(bench.pytest("test_by_hand.py", cold=cold) for cold in (True, False)),
    )
    yield faster("`specs/core` at `basic`, GPU, empty cache", ours, "hand-written", theirs, 6)
    yield faster("The same, warm cache", ours_warm, "hand-written", theirs_warm, 1.5)


def liger(bench):
    if not importlib.util.find_spec("liger_kernel"):
        print("liger: left out, since liger-kernel is not installed", file=sys.stderr)
        return
    shutil.copytree(REPOSITORY / "examples" / "liger", bench.folder / "liger")
    sides = [bench.specs("liger", level) for level in ("basic", "standard")]
    sides[1]()  # it fills the cache for both
    basic, standard = bench.seconds(*sides)
    yield within("`examples/liger` at `standard`, GPU, warm cache", standard, "`basic`", basic, 2)


def suite(bench):
    bench.warm_up("gpu")
    shutil.copytree(REPOSITORY / "specs", bench.folder / "specs" / "suite")
    [seconds] = bench.seconds(bench.specs("specs/suite", "standard", cold=True))
    yield under("All built-in specs at `standard`, GPU, empty cache", seconds, 60)


def absent(bench):
    bench.warm_up("interpreter", TRITON_INTERPRET="1")
    for folder, library in (("jax", "jax_triton"), ("tilelang", "tilelang")):
        shutil.copytree(REPOSITORY / "specs" / folder, bench.folder / "specs" / folder)
        (site := bench.folder / f"without_{library}").mkdir()
        (site / "sitecustomize.py").write_text(f"import sys\nsys.modules[{library!r}] = None\n")
        path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
        run = bench.pytest(f"specs/{folder}", "-k", "not primitive", "--spec-json=absent.json", PYTHONPATH=path)
        run()  # for the bytecode of what these cases import
        run()
        cases = json.loads((bench.folder / "absent.json").read_text())["cases"]
        slowest = max(case["seconds"] for case in cases if case["verdict"] == "skipped")
        yield under(f"The slowest skipped case of `specs/{folder}`, without {library}", slowest, 0.1)


def many(bench):
    bench.warm_up("gpu")
    folder, cores = bench.folder / "specs" / "many", hardware.cores()
    shutil.copytree(CORE, folder)
    for file in (folder / "arith.yaml", folder / "cast.yaml"):
        text = file.read_text().replace("defaults:\n", f"defaults:\n  shapes: {[[size] for size in TEN_SIZES]}\n")
        # Two elements cannot promise both a true and a false comparison.
        file.write_text(text.replace("assert: out.any()", "assert: shape[0] < 128 or out.any()"))
    side_by_side, label = bench.by_hand_at_best_n([0.75, 1], SIZES=" ".join(map(str, TEN_SIZES)))
    floor, ours, theirs = bench.rounds(bench.floor, bench.specs("specs/many", "basic", cold=True), side_by_side)
    kernels, compiling = compiled_in(ours)
    work, ideal = f"{kernels:,} kernels at `basic`, GPU, empty cache", floor.seconds + compiling / cores
    yield faster(work, ours.seconds, label, theirs.seconds, 1)
    yield within(work, ours.seconds, "the floor plus compiling over the cores", ideal, 1.3)


def tuned(bench):
    for file in HERE.glob("linear_attention.*"):
        shutil.copy(file, bench.folder)
    floor, ours = bench.rounds(bench.floor, bench.pytest("linear_attention.yaml", "--spec-target=gpu", cold=True))
    ideal = floor.seconds + compiled_in(ours)[1] / hardware.cores()
    work = "One call into 10 autotuned kernels with 240 configs, GPU, empty cache"
    yield within(work, ours.seconds, "the floor plus compiling over the cores", ideal, 1.5)


def compiled_in(run):
    """How many kernels, and in how many seconds of all cores."""
    kernels, seconds = re.search(r"(\d+) kernels compiled in ([\d.]+) s", run.output).groups()
    return int(kernels), float(seconds)


def interpreter(bench):
    bench.warm_up("interpreter", TRITON_INTERPRET="1")
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:2])
    ours, warm, theirs = bench.seconds(
        *(bench.specs("specs/core", "basic", "interpreter", cold=cold) for cold in (True, False)),
        bench.pytest("test_by_hand.py", TRITON_INTERPRET="1"),
    )
    os.sched_setaffinity(0, allowed)
    yield faster("`specs/core` at `basic`, interpreter, two cores, empty cache", ours, "hand-written", theirs, 1)
    yield faster("The same, warm cache", warm, "hand-written", theirs, 1)


def watch(bench):
    spec = bench.folder / "watched.yaml"
    spec.write_text(CASE.format(offsets=[0], value=0.5))
    command = [sys.executable, "-m", "specrun", "watch", spec.name, "--spec-target=gpu"]
    with subprocess.Popen(
        command, cwd=bench.folder, env=bench.environment, stdout=subprocess.PIPE, text=True
    ) as process:

        def until_verdict():
            assert next(line for line in process.stdout if "::mark" in line).startswith("passed")

        def save():
            time.sleep(1.5)  # nobody saves more often
            started = time.perf_counter()
            spec.write_text(CASE.format(offsets=[0], value=started % 1000))  # a kernel never compiled before
            until_verdict()
            return time.perf_counter() - started

        until_verdict()
        [seconds] = bench.rounds(save)
        process.terminate()
    yield under("`watch`, from a save to its verdict", seconds, 1)


def fault(bench):
    offsets = {f"{kind}{run}": offset for run in range(bench.runs) for kind, offset in (("bad", 2**44), ("good", 0))}
    (bench.folder / "faults.yaml").write_text(CASE.format(offsets=offsets, value=1.0))
    text = bench.pytest("faults.yaml", "--spec-target=gpu", "--spec-runners=1", "--tb=no", "-s")().output
    assert f"{bench.runs} failed, {bench.runs} passed" in text, text
    starts = list(map(float, re.findall(r"now ([\d.]+)", text)))
    gaps = [good - bad for bad, good in zip(starts[::2], starts[1::2], strict=True)]
    yield under("An illegal address, until the next case runs", statistics.median(gaps), 1.5)


def collect(bench):
    for thousands in (10, 100):
        shapes = [[size] for size in range(1, 10 * thousands + 1)]
        types = "[ints, uints, float16, float32]"
        entry = f"{{name: add, template: binary, ops: [+], dtypes: {{x: {types}, y: {types}}}, shapes: {shapes}}}"
        (bench.folder / "big.yaml").write_text(f"specrun: 1\ntests:\n  - {entry}\n")
        [(seconds, megabytes, _)] = bench.rounds(bench.pytest("big.yaml", "--collect-only"))
        met = seconds < 15 and megabytes < 1000
        yield row(f"Collecting {thousands},000 cases", f"{seconds:.1f} s, {megabytes:.0f} MB", "", "15 s, 1 GB", met)


def faster(work, ours, other, theirs, target):
    ratio = theirs / ours
    return row(
        work, f"{ours:.1f} s", f"{other}: {theirs:.1f} s, so {ratio:.2f}x as fast", f"{target}x", ratio >= target
    )


def within(work, ours, other, theirs, target):
    ratio = ours / theirs
    return row(work, f"{ours:.1f} s", f"{other}: {theirs:.1f} s, so {ratio:.2f}x of it", f"{target}x", ratio <= target)


def under(work, seconds, target):
    return row(work, f"{seconds:.2f} s", "", f"{target} s", seconds < target)


def row(work, ours, against, target, met):
    return f"| {work} | {ours} | {against} | {target}: {'met' if met else '**missed**'} |"


ON_A_GPU, ANYWHERE = (core, xdist, liger, suite, serial, many, tuned, watch, fault), (absent, interpreter, collect)
PARTS = {part.__name__: part for part in (*ON_A_GPU, *ANYWHERE)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; the last three need no GPU")
    parser.add_argument("--runs", type=int, default=3, help="how many to take the median of")
    parser.add_argument("--workers", type=int, help="xdist's -n for the hand-written side; default: the best of a few")
    options = parser.parse_args()
    parts = options.parts or [name for name, part in PARTS.items() if part in ANYWHERE or hardware.may_have_gpu()]
    if unknown := set(parts) - PARTS.keys():
        parser.error(f"unknown part: {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), options.runs, options.workers)
        print("| Work | specrun | Against | Target |\n|---|---|---|---|")
        for name in parts:
            for line in PARTS[name](bench):
                print(line, flush=True)


if __name__ == "__main__":
    main()
