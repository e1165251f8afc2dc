import subprocess
import sys
from pathlib import Path

import pytest

from specrun.spec.discovery import is_spec_file
from specrun.spec.problems import Invalid
from specrun.spec.project import find_project


@pytest.mark.parametrize(
    ("name", "patterns", "expected"),
    [
        *[("specs/a.yaml", [], True), ("x/specs/y/a.yml", [], True), ("a.spec.yaml", [], True)],
        *[("a.yaml", [], False), ("specs/a.json", [], False), ("myspecs/a.yaml", [], False)],
        *[("k/test_a.yaml", ["test_*.yaml"], True), ("specs/a.yaml", ["test_*.yaml"], False)],
        *[("k/deep/a.yaml", ["k/*.yaml"], True), ("k/a.yaml", ["k/**/*.yaml"], True), ("kk/a.yaml", ["k/*"], False)],
    ],
)
def test_which_files_are_specs(name, patterns, expected):
    root = Path("/home/specs/project")
    assert is_spec_file(root / name, named=False, patterns=patterns, root=root) is expected


def test_a_named_file_is_a_spec_unless_it_is_a_templates(folder):
    path = folder.write("k.yaml", "")
    assert is_spec_file(path, named=True, patterns=["other*"], root=folder.path)
    folder.write("k.py.j2", "")
    assert not is_spec_file(path, named=True, patterns=[], root=folder.path)


def test_a_search_skips_what_pytest_skips(folder):
    for name in ("specs/b.yaml", "specs/a.yaml", ".git/specs/c.yaml", "build/specs/d.yaml", "env/specs/e.yaml"):
        folder.write(name, "")
    folder.write("env/pyvenv.cfg", "")
    assert [path.name for path in find_project(folder.path).specs_under(folder.path)] == ["a.yaml", "b.yaml"]


INI = "specrun_files = *.k.yaml\nspecrun_templates =\n  one\n  'two words'\n"
TOML = "specrun_files = ['*.k.yaml']\nspecrun_templates = ['one', 'two words']\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *[("pytest.ini", "[pytest]\n" + INI), ("tox.ini", "[pytest]\n" + INI), ("setup.cfg", "[tool:pytest]\n" + INI)],
        *[("pyproject.toml", "[tool.pytest.ini_options]\n" + TOML), ("pyproject.toml", "[tool.pytest]\n" + TOML)],
        ("pytest.toml", "[pytest]\n" + TOML),
    ],
)
def test_pytests_settings_are_read(folder, name, text):
    folder.write(name, text)
    folder.write("deep/pyproject.toml", "[project]\nname = 'says-nothing-of-pytest'")
    project = find_project(folder.path / "deep" / "a.yaml")
    assert (project.root, project.patterns) == (folder.path, ("*.k.yaml",))
    assert project.template_dirs == (folder.path / "one", folder.path / "two words")


def test_without_settings_templates_lie_in_the_root(folder):
    assert find_project(Path("specs/a.yaml")).template_dirs == (folder.path / "templates",)


def test_broken_settings(folder):
    folder.write("pyproject.toml", "[tool")
    with pytest.raises(Invalid, match="cannot read pytest's settings: Expected"):
        find_project(folder.path)


def test_discovery_imports_no_library():
    script = "import sys, specrun.spec.discovery; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"yaml", "jinja2", "jsonschema"}.intersection(modules)
