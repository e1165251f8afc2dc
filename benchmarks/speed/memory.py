"""Time and memory of one very large case, and the child's memory over many cases. It needs a GPU.

python benchmarks/speed/memory.py
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

SPEC = """\
specrun: 1
defaults:
  setup: |
    import resource

    def resident():
        return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
tests:
  - name: large
    dtypes: [float16, float32]
    matrix:
      step: [run, report]
    setup: |
      if "{{ step }}" == "report":
          print("large {{ dtype }}", torch.cuda.max_memory_allocated() / (3 * 2**26 * {{ dtype.itemsize }}))
      torch.cuda.reset_peak_memory_stats()
    kernel: |
      @triton.jit
      def multiply_add(x, y, out):
          i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
          tl.store(out + i, tl.load(x + i) * tl.load(y + i) + 1)
    tensors:
      x: {shape: "2**26 if step == 'run' else 1024"}
      y: {shape: x.shape}
      out: {shape: x.shape}
    grid: [x.numel() // 1024]
    expect: {out: x * y + 1}

  - name: many
    env: {IN_A_CHILD_OF_ITS_OWN: "1"}
    matrix:
      thousands: [0, 1, 2, 3, 4]
      number: NUMBERS
    setup: |
      if {{ number }} == 999:
          print("many", {{ thousands + 1 }}, resident() / 2**20)
    kernel: |
      @triton.jit
      def add(x, out, number):
          i = tl.arange(0, 128)
          tl.store(out + i, tl.load(x + i) + number + {{ thousands }})
    tensors:
      x: {shape: [128]}
      out: {shape: [128]}
    expect: {out: x + number + thousands}
"""


def main():
    with tempfile.TemporaryDirectory() as folder:
        spec = Path(folder, "memory.yaml")
        # Each case loads its kernel afresh; the rendered setups differ only where they report.
        spec.write_text(
            SPEC.replace("NUMBERS", str(list(range(1000)))).replace("{{ number }} == 999", "{{ number == 999 }}")
        )
        options = ["-q", "-s", "--spec-target=gpu", "--spec-runners=1", "--spec-jobs=2", "--durations=2"]
        done = subprocess.run(
            [sys.executable, "-m", "pytest", spec.name, *options], cwd=folder, capture_output=True, text=True
        )
    if done.returncode:
        sys.exit(done.stdout[-3000:] + done.stderr)
    for dtype, multiple in re.findall(r"large (\w+) ([\d.]+)", done.stdout):
        seconds = re.search(rf"([\d.]+)s call .*large\[{dtype}-run", done.stdout)[1]
        print(f"2^26 elements of {dtype}: {seconds} s; GPU memory at most {float(multiple):.1f} times the tensors'")
    for thousands, host in re.findall(r"many (\d) ([\d.]+)", done.stdout):
        print(f"after {thousands},000 cases: {float(host):.0f} MB resident")


if __name__ == "__main__":
    main()
