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
    assert result.status == 0, result.output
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
