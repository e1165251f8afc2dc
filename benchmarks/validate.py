"""Times `specrun validate` as a whole process: typical use, growth, and refusals at the limits.

Usage: python benchmarks/validate.py [RUNS]
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from specrun.util.resources import data_folder

ENTRY = """\
  - name: row_sum_{index}
    dtypes: [float16, bfloat16, float32]
    matrix:
      M, N: [[1, 1], [3, 129], [64, 256]]
    kernel: |
      @triton.jit
      def row_sum_{index}(x, out, stride, N, BLOCK: tl.constexpr):
          row, cols = tl.program_id(0), tl.arange(0, BLOCK)
          values = tl.load(x + row * stride + cols, mask=cols < N, other=0).to(tl.float32)
          tl.store(out + row, tl.sum(values).to({{{{ dtype | tl }}}}))
    tensors:
      x: {{shape: [M, N]}}
      out: {{shape: [M]}}
    args:
      stride: x.stride(0)
      BLOCK: triton.next_power_of_2(N)
    grid: [M]
    expect:
      out: x.sum(dim=1)
    tolerance:
      - {{when: dtype == float16, rtol: 1e-2, atol: 1e-2}}
"""


def entries(count: int) -> str:
    return "specrun: 1\ntests:\n" + "".join(ENTRY.format(index=index) for index in range(count))


def with_axes(count: int) -> str:
    """Nine cases, times ten for each axis."""
    axes = "".join(f"      axis{index}: {list(range(10))}\n" for index in range(count))
    return entries(1).replace("    matrix:\n", "    matrix:\n" + axes)


def with_jinja(text: str) -> str:
    return entries(1).replace("{{ dtype | tl }}", text)


ALIASES = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
ACCEPTED = {
    "a typical file: 5 entries, 45 cases": entries(5),
    "100 entries": entries(100),
    "1,000 entries": entries(1000),
    "90,000 cases in one entry": with_axes(4),
}
REFUSED = {
    "file size": "#" * 3_000_000,
    "nesting": "[" * 100_000,
    "values": f"[{'1,' * 900_000}]",
    "aliases": ALIASES,
    "cases": with_axes(12),
    "rendered size": with_jinja("{{ 'x' * 600000 }}"),
    "rendering steps": with_jinja("{% for i in range(99999) %}{% for j in range(9) %}{% endfor %}{% endfor %}"),
}


def run_once(path: Path, status: int) -> tuple[float, float]:
    """Seconds and peak megabytes."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "specrun", "validate", str(path)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, result, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(result)
    if process.returncode != status:
        raise SystemExit(f"{' '.join(command)} exited with {process.returncode}, not {status}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def report(title: str, path: Path, status: int, runs: int) -> None:
    seconds, megabytes = zip(*(run_once(path, status) for _ in range(runs)), strict=True)
    print(f"| {title} | {statistics.median(seconds):.2f} s | {max(megabytes):.0f} MB |", flush=True)


def main(runs: int) -> None:
    print("| Input | Time | Memory |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "spec.yaml")
        for prefix, texts, status in (("", ACCEPTED, 0), ("refusal: ", REFUSED, 1)):
            for title, text in texts.items():
                path.write_text(text)
                report(prefix + title, path, status, runs)
    report("all built-in specs", data_folder("specs"), 0, runs)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5)
