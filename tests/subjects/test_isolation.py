"""Nothing that a case switches reaches another case, or the user's other tests."""

import pytest
from projects import RUNNING_TARGETS

# What switches a setting, and what reads it.
SWITCHES = {
    "allocator": ("triton.set_allocator(print)", "triton.runtime._allocation._allocator.get() is print"),
    "knob": ("triton.knobs.language.fp32_default = 'ieee'", "triton.knobs.language.fp32_default == 'ieee'"),
    "debug": ("triton.knobs.runtime.debug = True", "triton.knobs.runtime.debug"),
    "hook": ("triton.knobs.runtime.launch_exit_hook.add(id)", "id in triton.knobs.runtime.launch_exit_hook.calls"),
    "new_variable": ("os.environ['SWITCHED'] = '1'", "'SWITCHED' in os.environ"),
    "old_variable": ("del os.environ['COLUMNS']", "'COLUMNS' not in os.environ"),
    "precision": ("torch.set_float32_matmul_precision('medium')", "torch.get_float32_matmul_precision() != 'highest'"),
    "tf32": ("torch.backends.cuda.matmul.allow_tf32 = True", "torch.backends.cuda.matmul.allow_tf32"),
    "new_precision": ("torch.backends.fp32_precision = 'tf32'", "torch.backends.fp32_precision == 'tf32'"),
    "deterministic": ("torch.use_deterministic_algorithms(True)", "torch.are_deterministic_algorithms_enabled()"),
    "benchmark": ("torch.backends.cudnn.benchmark = True", "torch.backends.cudnn.benchmark"),
    "autocast": ("torch.set_autocast_enabled('cpu', True)", "torch.is_autocast_enabled('cpu')"),
    "random": ("random.seed(1)", "random.getstate() == random.Random(1).getstate()"),
    "numpy": ("np.random.seed(1)", "np.random.get_state()[1][0] == 1"),
    "imported": ("import library", "'LIBRARY' in os.environ and triton.runtime._allocation._allocator.get() is abs"),
    "imported_again": ("import library", "triton.runtime._allocation._allocator.get() is abs"),
    "imported_by_another": ("import library, wrapper", "'LIBRARY' in os.environ"),
    "only_the_other": ("import wrapper", "'LIBRARY' in os.environ"),
}
ENTRY = """
  - name: {name}
    matrix: {{switched: [true, false]}}
    setup: |
      import os, random
      if {{{{ switched }}}}:
          {switch}
      seen = bool({read})
    call: torch.tensor(seen)
    expect: {{result: torch.tensor(switched)}}
"""

TUNED = """
import triton, triton.language as tl

@triton.autotune([triton.Config({"N": 4}), triton.Config({"N": 8})], [], cache_results=True)
@triton.jit
def total(x, out, N: tl.constexpr):
    value = 0.0
    for start in range(0, 8, N):
        value += tl.load(x + start + tl.arange(0, N)).sum()
    tl.store(out, value)
"""
SNAPSHOT = """
import builtins, inspect, os
import torch, triton, triton.language as tl
from triton.runtime import _allocation, autotuner, interpreter, jit
from tuned import total

def snapshot():
    owners = [tl, tl.core, tl.math, tl.tensor, tl.dtype, jit, jit.JITFunction, autotuner.Autotuner, inspect, builtins]
    owners += [interpreter.InterpreterBuilder, interpreter.InterpretedFunction, interpreter.interpreter_builder]
    owners += [triton.knobs.compilation, triton.knobs.runtime, total, total.fn]
    found = {(number, name, id(value)) for number, owner in enumerate(owners) for name, value in vars(owner).items()}
    return found | {os.environ.get("TRITON_INTERPRET"), _allocation._allocator.get(), *total.cache}

tl.tensor.__annotations__, triton.knobs.refresh_knobs()  # both add attributes the first time, and change nothing
BEFORE = snapshot()

def test_triton_is_as_it_was():
    changed = snapshot() ^ BEFORE
    assert not changed
"""
USES_TUNED = """
specrun: 1
tests:
  - name: total
    matrix: {value: [1, 2]}
    setup: triton.set_allocator(print)
    kernel: tuned:total
    tensors: {x: {shape: [8], values: value}, out: {shape: [1]}}
    expect: {out: "x.sum()[None]"}
"""


@pytest.fixture(scope="module", params=RUNNING_TARGETS)
def run(shared_project, request):
    entries = (ENTRY.format(name=name, switch=switch, read=read) for name, (switch, read) in SWITCHES.items())
    shared_project.write("specs/switches.yaml", "specrun: 1\ntests:" + "".join(entries))
    shared_project.write(
        "specs/library.py", "import os, triton\nos.environ['LIBRARY'] = '1'\ntriton.set_allocator(abs)"
    )
    shared_project.write("specs/wrapper.py", "import library")
    return shared_project.pytest("specs", "--spec-runners=1", target=request.param)


@pytest.mark.parametrize("name", SWITCHES)
def test_a_switch_holds_for_its_own_case_alone(run, name):
    cases = [case for each, case in run.cases.items() if each.startswith(f"{name}[")]
    assert [case.status for case in cases] == ["passed", "passed"], [case.text for case in cases]


@pytest.mark.parametrize("target", [*RUNNING_TARGETS, "cuda:90"])
def test_in_process_leaves_triton_as_it_was(project, target):
    project.write("tuned.py", TUNED)
    project.write("test_snapshot.py", SNAPSHOT)
    project.write("specs/total.yaml", USES_TUNED)
    result = project.pytest("specs", "test_snapshot.py", "--spec-in-process", target=target)
    assert result.named("passed") == ["total[1]", "total[2]", "test_triton_is_as_it_was"], result.output
