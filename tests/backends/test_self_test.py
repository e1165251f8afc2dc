"""A Triton that has changed under the hooks gives a caught fault or an error of the run, never a pass."""

import importlib.metadata
import importlib.util
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from projects import RUNNING_TARGETS

from specrun.model.target import INTERPRETER, NEWEST_TRITON

VERSION = importlib.metadata.version("triton").partition("+")[0]
KERNEL = """
@triton.jit
def copy(x, out):
    i = tl.arange(0, 8)
    tl.store(out + i, tl.load(x + i) + 0 * tl.load(x + i + 1).to(tl.int32, bitcast=True))
"""
# An ordinary refactor: the load without a mask does the work itself.
DIRECT_LOAD = """
def create_load(self, ptrs, *_, **__):
    dtype = ptrs.get_element_ty()
    in_numpy = interpreter._get_np_dtype(dtype)
    everywhere, other = interpreter.np.ones_like(ptrs.data, bool), interpreter.np.zeros_like(ptrs.data, in_numpy)
    return interpreter.TensorHandle(interpreter._interpreter.load(ptrs.data, everywhere, other, in_numpy), dtype)

interpreter.InterpreterBuilder.create_load = create_load
"""
REFACTOR = "from triton.runtime import interpreter\n" + DIRECT_LOAD
RENAME = """
from triton.runtime.interpreter import InterpreterBuilder as Builder
Builder.create_fence_of_warps = Builder.create_barrier
del Builder.create_barrier
"""
LOST_LOAD = (f"self-test failed on Triton {VERSION}", "bounds: a stray load went unseen")
LOST_NAME = ("cannot hook triton.runtime.interpreter.InterpreterBuilder.create_barrier", f"in Triton {VERSION}")
PYTHON_TESTS = f"""
import pytest, specrun, torch, triton, triton.language as tl
{KERNEL}
def copied(x):
    out = torch.empty_like(x)
    copy[(1,)](x, out)
    return out

@pytest.mark.xfail
def test_by_check():
    specrun.check(copied, lambda x: x, torch.randn(8))

def test_plain():
    copied(torch.randn(9)[:8].clone())

def test_later():
    pass
"""


def spec(setup="", **more):
    entry = {"name": "copy", "setup": setup, "kernel": KERNEL, "shapes": [[8]], "tensors": {"x": {}, "out": {}}}
    return json.dumps({"specrun": 1, "tests": [entry | {"expect": {"out": "x"}} | more]})


def ended_with(result, words):
    assert result.status != 0, result.output
    assert result.named("passed") == [], result.output
    assert all(each in result.output for each in words), result.output


@pytest.mark.parametrize(
    ("place", "change", "options", "said"),
    [
        ("setup", REFACTOR, (), (*LOST_LOAD, "InterpreterBuilder.create_load has been replaced by")),
        ("conftest.py", REFACTOR, ("--spec-in-process",), LOST_LOAD),
        ("site/sitecustomize.py", RENAME, (), LOST_NAME),
    ],
    ids=["setup", "conftest", "sitecustomize"],
)
def test_a_run_of_specs_ends(project, place, change, options, said):
    project.cold = place.startswith("site/")
    project.write("copy.spec.yaml", spec(change if place == "setup" else ""))
    if place != "setup":
        project.write(place, "import os; os.environ['TRITON_INTERPRET'] = '1'\n" + change)
    path = os.pathsep.join(filter(None, [str(project.folder / "site"), os.environ.get("PYTHONPATH")]))
    ended_with(project.pytest(*options, env={"PYTHONPATH": path} if project.cold else None), said)


@pytest.mark.parametrize(
    ("change", "options", "said"),
    [
        (REFACTOR, ("-k", "check or later"), LOST_LOAD),
        (REFACTOR, ("--spec-audit", "-k", "plain or later"), LOST_LOAD),
        (RENAME, ("--spec-audit", "-k", "plain or later"), LOST_NAME),
    ],
    ids=["check", "audit", "audit-renamed"],
)
def test_a_run_of_python_tests_ends(project, change, options, said):
    project.write("conftest.py", change)
    project.write("test_copy.py", PYTHON_TESTS)
    ended_with(project.pytest(*options, env={"TRITON_INTERPRET": "1"}), said)


def test_an_edited_file_is_noticed_though_the_last_success_is_cached(project):
    """The copy of Triton links to all but its runtime."""
    installed, site = Path(importlib.util.find_spec("triton").origin).parent, project.folder / "site"
    (site / "triton").mkdir(parents=True)
    for each in installed.iterdir():
        (shutil.copytree if each.name == "runtime" else os.symlink)(each, site / "triton" / each.name)
    (site / "triton" / "__init__.py").unlink()
    shutil.copy(installed / "__init__.py", site / "triton")
    cache, project.cold = project.folder / "cache", True
    path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    environment = {"PYTHONPATH": path, "TRITON_CACHE_DIR": str(cache), "PYTHONDONTWRITEBYTECODE": "1"}
    project.write("copy.spec.yaml", spec())
    before = project.pytest("--spec-in-process", env=environment)
    assert "read out of bounds" in before["copy[8]"].headline
    assert len(list(cache.rglob("*.self-test"))) == 1
    # The same lines define the same functions, so only the file's own time and size tell.
    file = site / "triton" / "runtime" / "interpreter.py"
    text = file.read_text()
    edited = text.replace("return self.create_masked_load(ptr, mask,", "return self._load(ptr, mask,")
    assert edited != text
    file.write_text(f"{edited}\n\nInterpreterBuilder._load = InterpreterBuilder.create_masked_load\n")
    ended_with(project.pytest("--spec-in-process", env=environment), LOST_LOAD)


@pytest.mark.parametrize("target", RUNNING_TARGETS)
def test_a_harmless_patch_changes_no_verdict_and_the_test_takes_none_of_the_timeout(project, target):
    harmless = """
import time
from triton.runtime.autotuner import Autotuner
def slowly(self, kwargs, prune=Autotuner.prune_configs, seconds=[4]):
    time.sleep(seconds.pop() if seconds else 0)
    return prune(self, kwargs)
Autotuner.prune_configs = slowly
"""
    right = KERNEL.replace(" + i + 1)", " + i)")
    if target == "gpu":  # so that it is compiled by the time that it has a tight deadline
        project.write("copy.spec.yaml", spec(kernel=right))
        assert project.pytest(target=target).status == 0
    project.write("copy.spec.yaml", spec(harmless, kernel=right, timeout=3))
    result = project.pytest(target=target)
    assert result.named("passed") == ["copy[8]"], result.output


def test_the_header_says_when_triton_is_newer_than_any_tested():
    major, minor = NEWEST_TRITON
    assert str(replace(INTERPRETER, triton=f"{major}.{minor}.7")).endswith(f"Triton {major}.{minor}.7")
    assert str(replace(INTERPRETER, triton=f"{major}.{minor + 1}.0+git1")).endswith("that specrun was tested with)")
