"""The example of a third party's backend, found through its entry point."""

import os
import tomllib

import pytest
from projects import REPOSITORY, Project

EXAMPLE = REPOSITORY / "examples" / "backend"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The project, and an environment in which the example has the metadata that an installer would write."""
    project = Project(tmp_path_factory.mktemp("example"))
    declared = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    points = [
        f"[{group}]\n" + "".join(f"{name} = {value}\n" for name, value in members.items())
        for group, members in declared["entry-points"].items()
    ]
    project.write("site/specrun_loops-0.1.0.dist-info/METADATA", f"Name: {declared['name']}\nVersion: 0.1.0\n")
    project.write("site/specrun_loops-0.1.0.dist-info/entry_points.txt", "".join(points))
    right = (EXAMPLE / "row_sum.spec.yaml").read_text()
    project.write("right.spec.yaml", right)
    project.write("wrong.spec.yaml", right.replace("name: row_sum", "name: short").replace('"shape[0]"', "3"))
    folders = [str(project.folder / "site"), str(EXAMPLE), *filter(None, [os.environ.get("PYTHONPATH")])]
    return project, {"PYTHONPATH": os.pathsep.join(folders)}


def test_its_cases_get_the_checks_of_any_other(installed):
    project, environment = installed
    result = project.pytest(env=environment)
    assert result.named("passed") == ["row_sum[4x33-contiguous]", "row_sum[4x33-transposed]"]
    assert result["short[4x33-contiguous]"].headline.startswith("out: 1 of 4 elements was never written")
    assert "not checked in 2 cases: races: the programs ran one after another" in result.output


def test_validate_knows_the_backend_only_where_it_is_installed(installed):
    project, environment = installed
    assert project.command("-m", "specrun", "validate", "right.spec.yaml", env=environment).returncode == 0
    refused = project.command("-m", "specrun", "validate", "right.spec.yaml")
    assert refused.returncode == 1
    assert "unknown backend 'loops'" in refused.stdout + refused.stderr


def test_the_docs_show_the_example_as_it_is():
    assert (EXAMPLE / "specrun_loops.py").read_text() in (REPOSITORY / "docs" / "backends.md").read_text()
