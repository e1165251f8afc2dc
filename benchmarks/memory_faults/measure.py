"""Shows which planted faults one tool catches, whether it blames a right twin, and how long the right twins take.

    python benchmarks/memory_faults/measure.py TOOL

Triton-Viz must be installed to be measured. With TRITON_INTERPRET=1, it, assert_close and specrun need no GPU.
"""

import argparse
import importlib
import json
import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
SANITIZERS = ("memcheck", "racecheck", "initcheck")
REPEATS = 100  # of assert_close on a GPU, where a race shows by luck


def inputs(faults, device):
    import torch

    return torch.randint(-8, 9, (faults.ROWS, 128), generator=torch.Generator().manual_seed(0)).float().to(device)


def timed(function, *args):
    started = time.perf_counter()
    return function(*args), time.perf_counter() - started


def plain(variant, repeats):
    """By fault: the share of runs in which assert_close fails, and the seconds of a run once it is compiled."""
    import faults
    import torch

    device = "cpu" if os.environ.get("TRITON_INTERPRET") else "cuda"

    def fails(name):
        x = inputs(faults, device)
        try:
            torch.testing.assert_close(getattr(faults, name)(x, variant == "wrong"), faults.REFERENCES[name](x))
        except AssertionError:
            return True
        return False

    runs = {name: [timed(fails, name) for _ in range(repeats)] for name in faults.REFERENCES}
    return {name: (statistics.mean(bad for bad, _ in each), each[-1][1]) for name, each in runs.items()}


def assert_close(variant):
    return plain(variant, 2 if os.environ.get("TRITON_INTERPRET") else REPEATS)


def sanitizer(tool, variant):
    """Without torch's pool, or the sanitizer would see only the edges of its blocks."""
    code = f"import json, measure; print('RESULT', json.dumps(measure.plain({variant!r}, 2)))"
    options = ["--tool", tool, "--print-limit", "0", "--show-backtrace", "no", "--destroy-on-device-error", "kernel"]
    done = subprocess.run(
        [
            "compute-sanitizer",
            *options,
            *(["--padding", "512"] if tool == "memcheck" else []),
            sys.executable,
            "-c",
            code,
        ],
        cwd=HERE,
        env=os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"},
        capture_output=True,
        text=True,
    )
    if not (found := re.search(r"RESULT (.*)", done.stdout)):
        sys.exit(f"compute-sanitizer did not finish:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    blamed = set(re.findall(r"^=+ .*\bat _(\w+)", done.stdout, re.MULTILINE))
    return {name: (float(name in blamed), seconds) for name, (_, seconds) in json.loads(found[1]).items()}


def triton_viz(variant):
    """Each fault in a process of its own, since it remembers kernels, and may not end."""
    import faults

    importlib.import_module("triton_viz")  # once, before the forks
    results = {}
    for name in faults.REFERENCES:
        with multiprocessing.get_context("fork").Pool(1) as pool:
            try:
                results[name] = pool.apply_async(_under_triton_viz, (name, variant)).get(timeout=30)
            except Exception as error:
                results[name] = (type(error).__name__, None)
    return results


def _under_triton_viz(name, variant):
    import faults
    import triton_viz

    client, x = triton_viz.clients.Sanitizer(abort_on_error=False), inputs(faults, "cpu")
    setattr(faults, f"_{name}", triton_viz.trace(client)(getattr(faults, f"_{name}")))
    _, seconds = timed(getattr(faults, name), x, variant == "wrong")
    return float(bool(client.records)), seconds


def specrun(variant):
    """The second of two runs, when every kernel is in the cache. A warning counts as caught."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.json"
        command = [sys.executable, "-m", "pytest", HERE / "faults.yaml", "-k", variant, "-Wdefault::specrun.WeakCheck"]
        for _ in range(2):
            subprocess.run([*command, f"--spec-json={report}", "--spec-jobs=1"], capture_output=True)
        cases = json.loads(report.read_text())["cases"]
    return {case["axes"]["fault"]: (_said(case), case["seconds"]) for case in cases}


def _said(case):
    if case["findings"]:
        return case["findings"][0]["kind"]
    return "warning" if case["weaknesses"] else 0.0 if case["verdict"] == "passed" else case["verdict"]


TOOLS = {"assert_close": assert_close, "specrun": specrun, "triton-viz": triton_viz} | {
    tool: lambda variant, tool=tool: sanitizer(tool, variant) for tool in SANITIZERS
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tool", choices=TOOLS)
    measure = TOOLS[parser.parse_args().tool]
    right, wrong = measure("right"), measure("wrong")
    print(f"{'fault':28}{'wrong':18}right")
    for name in right:
        print(f"{name:28}{wrong[name][0]!s:18}{right[name][0]}")
    seconds = statistics.median(seconds for _, seconds in right.values() if seconds)
    print(f"a right twin takes {1000 * seconds:.1f} ms (median)")


if __name__ == "__main__":
    main()
