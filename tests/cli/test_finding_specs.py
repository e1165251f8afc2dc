"""Which files the commands and the hook take for specs."""

import subprocess
import tempfile
from pathlib import Path

import pytest

BAD = "specrun: 1\ntests:\n  - nme: a\n"
OPENAPI = "openapi: 3.0.0\ninfo: {title: Kernels}\ncomponents:\n  tests: {name: {}, kernel: {}, template: {}}\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("specs/openapi.yaml", OPENAPI),
        ("api.spec.yaml", '{\n  "swagger": "2.0",\n  "paths": {}\n}'),
        ("specs/pod.yaml", "apiVersion: v1\nspec:\n  template: {{ .Values.name }}\n"),
        ("specs/schemas/pet.yml", "type: object\nproperties:\n  name: {type: string}\n"),
        ("specs/play.yaml", "- name: install\n  hosts: all\n"),
        ("specs/ci.yaml", "jobs:\n  tests:\n    script:\n      - specrun validate\n"),
        ("specs/sizes.yaml", "- 1\n- 2\n"),
        ("specs/._good.yaml", "\0\5\26\7\0\2\0\0Mac OS X"),
        ("specs/._good.yaml", ""),
    ],
)
def test_a_file_that_is_plainly_no_spec_is_left_alone(name, text, specrun):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    assert specrun("validate") == (0, "", "1 file checked: 2 cases, no problems\n")
    assert specrun("validate", "--changed", name).status == 0
    assert specrun("validate", name).status == 1


@pytest.mark.parametrize(
    "text",
    [
        "tests:\n  - name: a\n",
        "version: 1\ntests:\n  - name: a\n    kernl: x\n",
        "test:\n  - name: a\n",
        "  tests:\n\t- {name: a",
        "{tests: []}",
        "specrnu: 1\ncases: []\n",
        "Specrun 1\ncases: []\n",
        "# specrun: 1\ncases: []\n",
        "- name: a\n  template: binary\n",
        "name: a\ntemplate: binary\n",
        "cases:\n  - {template: binary, ops: [+]}\n",
        "sum:\n  source: |\n    @triton.jit\n",
        "# nothing yet\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_spec_without_its_version_still_gets_a_message(text, encoding, specrun):
    Path("specs/mine.yaml").write_text(text, encoding=encoding)
    assert specrun("validate").out.startswith("specs/mine.yaml:")


def test_a_linked_folder_is_searched_and_a_loop_is_not(specrun):
    Path("shared").mkdir()
    Path("shared/bad.yaml").write_text(BAD)
    Path("specs/linked").symlink_to("../shared")
    Path("shared/up").symlink_to("../specs")
    for words in (["validate"], ["validate", "--changed", "shared/bad.yaml"], ["list", "specs"]):
        result = specrun(*words)
        assert result.status == 1 and "specs/linked/bad.yaml:3:5: unknown key 'nme'" in result.out + result.err
    assert specrun("validate", "specs").err == "2 files checked: 1 problem\n"


@pytest.mark.parametrize("file", ["templates/fill.py.j2", "templates/fill.yaml"])
def test_deleting_a_templates_file_rechecks_the_specs(file, specrun):
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com"]
    for words in (["init"], ["add", "."], ["commit", "-m", "All"]):
        subprocess.run([*git, *words], check=True, capture_output=True)
    assert specrun("validate", "--changed") == (0, "", "0 files checked: 0 cases, no problems\n")
    subprocess.run([*git, "rm", "-q", file], check=True)
    result = specrun("validate", "--changed")
    assert result.status == 1 and "specs/good.yaml:" in result.out


@pytest.mark.parametrize("folder", ["specs", "specs/deep", "lib"])
def test_without_a_configuration_the_working_directory_does_not_matter(folder, specrun, project, monkeypatch):
    Path("pytest.ini").unlink()
    for name in ("specs/deep", "lib/specs"):
        Path(name).mkdir(parents=True)
    file = "lib/specs/a.yaml" if folder == "lib" else "specs/deep/a.yaml"
    Path(file).write_text("specrun: 1\ntests: [{name: add, template: binary, ops: [+]}]\n")
    Path(file).with_name("known.yaml").write_text(f"specrun_known: 1\nskip: [{{entry: add, file: {file}, reason: x}}]")
    monkeypatch.chdir(folder)
    assert specrun("validate")[:2] == (0, "")


def test_installed_specs_leave_no_temporary_folder(project, monkeypatch):
    from specrun.pool.settings import work_folder

    (project / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(project / "tmp"))
    assert work_folder(project / "site-packages/specrun") == project / ".specrun"
    assert not list((project / "tmp").iterdir())
