"""A library that replaces functions of torch at import keeps them for itself."""

LIBRARY = """
import torch, triton, triton.language as tl

@triton.jit
def floor_kernel(x, out, lowest):
    i = tl.arange(0, 16)
    tl.store(out + i, tl.maximum(tl.load(x + i), lowest))

def floor(x, lowest):
    floor_kernel[(1,)](x, out := torch.empty_like(x), lowest)
    return out

torch.nn.functional.relu = torch.relu = torch.Tensor.relu = lambda x, inplace=False: floor(x, 0.5)
"""
OPERATORS = """
operators = torch.library.Library("aten", "IMPL")
operators.impl("abs", lambda x: floor(x, 0.25), "CPU")
operators.impl("mul.Tensor", lambda x, other: floor(x, 0.25), "CPU")
"""
SPEC = """
specrun: 1
defaults:
  tensors: {x: {shape: [16]}}
  setup: import patching
  call: torch.nn.functional.relu(x)
tests:
  - {name: against_torch, expect: {result: "torch.nn.functional.relu(x.clone())"}}
  - {name: operator, call: x.abs(), expect: {result: x.abs()}}
  - {name: operator_in_force, call: x * 3, expect: {result: "(x * 0.5).clamp(min=0.125) * 2"}}
  - {name: imported_again, expect: {result: x.clamp(min=0.5)}}
---
specrun: 1
tests:
  - name: later
    tensors: {x: {shape: [16]}}
    call: float(torch.nn.functional.relu(x).min() + x.relu().min())
    assert: result == 0
"""
CHECKS = """
import patching, pytest, specrun, torch
import torch.nn.functional as F

X = torch.linspace(-1, 1, 16)

@pytest.mark.parametrize("relu", [lambda x: F.relu(x), lambda x: torch.relu(x), lambda x: x.relu()])
def test_the_reference_gets_torch_as_it_came(relu):
    with pytest.raises(AssertionError, match="elements are wrong"):
        specrun.check(relu, lambda x: relu(x), X, level="basic")
    specrun.check(relu, lambda x: x.clamp(min=0.5), X, level="basic")
    assert torch.relu.__module__ == "patching"

def test_what_a_call_replaces_is_put_back():
    genuine = torch.sin

    def function(x):
        torch.sin = lambda x: x.clamp(min=0)
        return patching.floor(x, 0.0)

    with pytest.raises(AssertionError, match="elements are wrong"):
        specrun.check(function, lambda x: torch.sin(x), X, level="basic")
    assert torch.sin is genuine
"""


def test_in_specs(project):
    project.write("specs/patching.py", LIBRARY + OPERATORS)
    for name, text in zip("ab", SPEC.split("---"), strict=True):
        project.write(f"specs/{name}.yaml", text)
    result = project.pytest("specs", "--spec-runners=1", "--spec-level=basic")
    assert result.named("passed") == ["operator_in_force", "imported_again", "later"], result.output
    assert all("elements are wrong" in result[name].headline for name in ("against_torch", "operator"))


def test_in_functions(project):
    project.write("patching.py", LIBRARY)
    project.write("test_own.py", CHECKS)
    project.cold = True  # so that the library is imported before specrun's own modules
    result = project.pytest("test_own.py", target=None, env={"TRITON_INTERPRET": "1"})
    assert (result.status, len(result.cases)) == (0, 4), result.output
