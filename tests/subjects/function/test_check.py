"""`specrun.check` in a test, a script and a notebook."""

import re
import shutil
from pathlib import Path

import pytest
from projects import RUNNING_TARGETS, Project

CHECKED = Path(__file__).with_name("checked.py")
TESTS = re.findall(r"^def (test_\w+)", CHECKED.read_text(), re.MULTILINE)

# As IPython runs a cell: its text is in `linecache`, under a name that is no file's.
NOTEBOOK = '''
import linecache, sys
import specrun

assert not {"torch", "pytest"} & set(sys.modules)
KERNEL = """
import torch, triton, triton.language as tl

@triton.jit
def kernel(x, out, n):
    i = tl.arange(0, 8)
    tl.store(out + i, 2 * tl.load(x + i, mask=i < n), mask=i < n + EXTRA)

def double(x):
    kernel[(1,)](x, out := torch.empty_like(x), len(x))
    return out

@triton.jit
def largest_kernel(x, out, START: tl.constexpr):
    top = START
    for i in range(2):
        top = tl.maximum(top, tl.load(x + 4 * min(i, 1) + tl.arange(0, 4)).max())
    tl.store(out, top)

def largest(x, start):
    largest_kernel[(1,)](x, out := x.new_empty(()), start)
    return out
"""
COMPILES = """
x = torch.rand(8, device=sys.argv[1])
largest(x, 0.0)  # a launch of the user's own leaves Triton's interpreter in `tl.core`
for start in (0.0, 0):
    try:
        print(specrun.check(largest, lambda x, _: x.max(), x, start, level="basic").unchecked)
    except AssertionError as error:
        print(error.outcome.findings[0].code)
"""
CHECK = """
x, index = torch.randn(5, device=sys.argv[1]), torch.arange(5, device=sys.argv[1])
print(specrun.check(lambda x, index: double(x), lambda x, index: 2 * x[index], x, index).verdict)
"""
for number, cell in enumerate([KERNEL.replace("EXTRA", "0"), COMPILES + CHECK, KERNEL.replace("EXTRA", "1"), CHECK], 1):
    name = f"<ipython-input-{number}-c0ffee>"
    linecache.cache[name] = (len(cell), None, cell.splitlines(True), name)
    exec(compile(cell, name, "exec"))
'''


@pytest.fixture(scope="module", params=RUNNING_TARGETS)
def run(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("function"))
    shutil.copy(CHECKED, project.folder)
    device = "cuda" if request.param == "gpu" else "cpu"
    return project.pytest("checked.py", "-W", "error::specrun.WeakCheck", target=None, env={"CHECKED_ON": device})


@pytest.mark.parametrize("test", TESTS)
def test_in_a_test(run, test):
    cases = [case for name, case in run.cases.items() if name.partition("[")[0] == test]
    assert cases, run.output
    for case in cases:
        assert case.status == "passed", case.text


def test_the_summary_lists_what_was_not_checked(run):
    assert "specrun: not checked in 3 tests: probes of n: it may hold indices, lengths or flags" in run.output


@pytest.mark.parametrize("target", RUNNING_TARGETS)
def test_in_a_script_that_runs_cells_without_files(project, target):
    project.cold = True
    device, env = ("cuda", {}) if target == "gpu" else ("cpu", {"TRITON_INTERPRET": "1"})
    env["TRITON_CACHE_DIR"] = str(project.folder.with_name("empty-cache"))
    done = project.command(project.write("notebook.py", NOTEBOOK), device, env=env)
    assert (done.returncode, done.stdout) == (1, "()\nCompilationError\npassed\n"), done.stderr
    assert "specrun: not checked in <lambda>: probes of index: it may hold indices" in done.stderr
    report = done.stderr.partition("AssertionError: ")[2]
    assert re.match(r"the tensor from empty_like\(\) at <ipython-input-3-c0ffee>:10: .*written out of bounds", report)
    assert "<ipython-input-4-c0ffee>:3  <lambda>  x=float32[5] index=int64[5]  on " in report
    assert sorted(path.name for path in project.folder.iterdir()) == ["notebook.py", "pytest.ini"]
