"""Where a backend's library is not installed."""

import importlib.util
import os

import pytest
from projects import REPOSITORY, Project

FOLDERS = [REPOSITORY / "specs" / name for name in ("jax", "tilelang")]


def hiding(project, *modules):
    """An environment in which Python takes the modules for absent."""
    project.write("site/sitecustomize.py", f"import sys\nsys.modules.update(dict.fromkeys({modules!r}))\n")
    folders = [str(project.folder / "site"), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {"PYTHONPATH": os.pathsep.join(folders)}


def test_cases_are_skipped_with_the_name_of_the_extra(tmp_path):
    project = Project(tmp_path)
    result = project.pytest(*FOLDERS, "-k", "not 129-triton", env=hiding(project, "jax", "tilelang"))
    assert result.status == 5, result.output
    assert {case.text for case in result.cases.values()} == {
        "jax is not installed; it comes with the extra specrun[jax]",
        "tilelang is not installed; it comes with the extra specrun[tilelang]",
    }


@pytest.mark.skipif(not importlib.util.find_spec("jax"), reason="JAX is not installed")
def test_without_jax_triton_only_what_uses_it_is_skipped(tmp_path):
    project = Project(tmp_path)
    selected = "primitive or triton_call or largest_magnitude"
    result = project.pytest(FOLDERS[0], "-k", selected, target="cuda:90", env=hiding(project, "jax_triton"))
    assert result.named("passed") == ["primitive[float32-8x129]", "primitive[float64-8x129]", "largest_magnitude"]
    assert result["triton_call[float32-8x129]"].text.startswith("jax-triton is not installed")
    assert "not checked in 1 case: that jax-triton accepts the kernel" in result.output


def test_validate_needs_neither_library(tmp_path):
    project = Project(tmp_path)
    environment = hiding(project, "jax", "tilelang")
    assert project.command("-m", "specrun", "validate", *FOLDERS, env=environment).returncode == 0
    spec = (FOLDERS[1] / "gemm.yaml").read_text()
    refused = project.command("-m", "specrun", "validate", project.write("a.yaml", spec.replace("a @ b", "a @ c")))
    assert refused.returncode == 1
    assert "'c'" in refused.stdout + refused.stderr


NEEDS = """
specrun: 1
defaults:
  backend: jax
  setup: |
    import jax_triton as jt

    def launch(x):
        size = x.size
        return jt.triton_call(x, size)

    def either(x, fast):
        if not fast:
            return x
        return launch(x)

    differentiable = jax.custom_vjp(launch)
  tensors: {x: {shape: [8]}}
  expect: {result: x}
tests:
  - {name: directly, call: "jt.triton_call(x) + 1"}
  - {name: transformed, call: differentiable(x)}
  - {name: not_at_all, call: x + 0}
  - {name: in_a_branch, call: "either(x, False)"}
  - {name: in_a_conditional, call: "launch(x) if x.ndim > 1 else x"}
"""


def test_jax_is_imported_only_for_a_case_that_may_run(project):
    project.write("site/jax/__init__.py", "raise RuntimeError('JAX was imported')\n")
    spec, environment = project.write("needs.yaml", NEEDS), hiding(project, "jax_triton")
    result = project.pytest(spec, FOLDERS[0] / "kernels.yaml", "-k", "needs or magnitude", env=environment)
    assert {name: result[name].text.partition(";")[0] for name in result.named("skipped")} == {
        "directly": "jax-triton is not installed",
        "transformed": "jax-triton is not installed",
        "largest_magnitude": "JAX launches Triton kernels only on a GPU",
    }
    for name in ("not_at_all", "in_a_branch", "in_a_conditional"):
        assert "JAX was imported" in result[name].headline
