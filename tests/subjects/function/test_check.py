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
"""
CHECK = "print(specrun.check(double, lambda x: 2 * x, torch.randn(5, device=sys.argv[1])).verdict)"
for number, cell in enumerate([KERNEL.replace("EXTRA", "0"), CHECK, KERNEL.replace("EXTRA", "1"), CHECK], 1):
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


@pytest.mark.parametrize("target", RUNNING_TARGETS)
def test_in_a_script_that_runs_cells_without_files(project, target):
    project.cold = True
    device, env = ("cuda", {}) if target == "gpu" else ("cpu", {"TRITON_INTERPRET": "1"})
    done = project.command(project.write("notebook.py", NOTEBOOK), device, env=env)
    assert (done.returncode, done.stdout) == (1, "passed\n"), done.stderr
    report = done.stderr.partition("AssertionError: ")[2]
    assert re.match(r"the tensor from empty_like\(\) at <ipython-input-3-c0ffee>:10: .*written out of bounds", report)
    assert "<ipython-input-4-c0ffee>:1  double  x=float32[5]  on " in report
    assert sorted(path.name for path in project.folder.iterdir()) == ["notebook.py", "pytest.ini"]
