import json
import subprocess
import sys
from pathlib import Path

import pytest

BAD = "specrun: 1\ntests:\n  - name: a\n    call: abs(1)\n    tolerance: {atoll: 1}\n"
MESSAGE = "unknown key 'atoll' in tolerance; did you mean 'atol'?"
BROKEN_TEMPLATE = "templates/fill.py.j2:1:1: unknown name 'dtpye' in Jinja; did you mean 'dtype'?"


@pytest.mark.parametrize("paths", [[], ["."], ["specs", "specs/good.yaml"]])
def test_valid_specs(specrun, paths):
    assert specrun("validate", *paths) == (0, "", "1 file checked: 2 cases, no problems\n")


def test_every_problem_of_every_file(specrun):
    Path("specs/a.yaml").write_text(BAD)
    Path("specs/b.yaml").write_text(BAD)
    out = f"specs/a.yaml:5:17: {MESSAGE}\nspecs/b.yaml:5:17: {MESSAGE}\n"
    assert specrun("validate", "specs") == (1, out, "3 files checked: 2 problems\n")


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("specs/godo.yaml", "no such file or folder; did you mean 'good.yaml'?"),
        ("templates", "no specs in this folder; they are the YAML files that lie under 'specs' or end in .spec.yaml"),
        ("pytest.ini", "a spec's name ends in .yaml or .yml"),
        ("unrelated.yaml", "the file lacks its version; add 'specrun: 1' at the top"),
    ],
)
def test_a_path_that_gives_no_spec_fails(specrun, path, message):
    assert specrun("validate", path)[:2] == (1, f"{path}:1:1: {message}\n")


def test_json(specrun):
    Path("specs/a.yaml").write_text(BAD)
    status, out, _ = specrun("validate", "--format", "json")
    problem = {"file": "specs/a.yaml", "line": 5, "column": 17, "message": MESSAGE}
    assert (status, json.loads(out)) == (1, {"files": 2, "cases": 2, "problems": [problem]})


def test_github_annotations_keep_text_as_text(specrun):
    Path("specs/a,b::c\n.yaml").write_text(BAD.replace("atoll", "'100%0A'"))
    (line,) = specrun("validate", "specs", "--format", "github").out.splitlines()
    assert line.startswith(
        "::error file=specs/a%2Cb%3A%3Ac%0A.yaml,line=5,col=17,title=specrun::unknown key '100%250A'"
    )


@pytest.mark.parametrize("options", [[], ["--changed"]])
@pytest.mark.parametrize("path", ["templates/fill.py.j2", "templates/fill.yaml"])
def test_a_template_stands_for_the_specs_that_use_it(specrun, path, options):
    Path("specs/other.yaml").write_text(BAD)
    Path("templates/fill.py.j2").write_text("{{ dtpye }}")
    assert specrun("validate", *options, path)[:2] == (1, f"{BROKEN_TEMPLATE} (used at specs/good.yaml:3)\n")


def test_a_template_that_no_spec_uses_is_checked_alone(specrun):
    Path("templates/new.py.j2").write_text("{{ any_axis }}\n{{ a | tll }}")
    message = "templates/new.py.j2:2:1: Jinja: unknown filter 'tll'; did you mean 'tl'?\n"
    assert specrun("validate", "templates/new.py.j2")[:2] == (1, message)


def test_changed_files_of_other_kinds(specrun):
    Path("specs/named.yaml").write_text("specrun: 1\ntests: [{name: a, kernel: ../k.py:old, assert: '1'}]")
    Path("k.py").write_text("def new(): ...")
    assert specrun("validate", "--changed", "unrelated.yaml", "other.py", "specs/deleted.yaml").status == 0
    message = "specs/named.yaml:2:27: 'k.py' does not define 'old'; choose from new\n"
    assert specrun("validate", "--changed", "k.py")[:2] == (1, message)


def test_pytests_settings_hold(specrun):
    Path("templates").rename("kernels")
    Path("specs/good.yaml").rename("good.test.yaml")
    Path("pytest.ini").write_text("[pytest]\nspecrun_files = *.test.yaml\nspecrun_templates = kernels\n")
    assert specrun("validate").err == "1 file checked: 2 cases, no problems\n"


def test_many_files_are_reported_in_order_and_counted(tmp_path):
    (tmp_path / "specs").mkdir()
    good = "specrun: 1\ntests:\n  - {name: add, template: binary, ops: [+, -]}\n"
    for number in range(10):
        (tmp_path / f"specs/{number}.yaml").write_text(good)
    command = [sys.executable, "-m", "specrun", "validate", "specs"]
    assert "10 files checked: 20 cases" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    for number in (8, 1):
        (tmp_path / f"specs/{number}.yaml").write_text(good.replace("binary", "binery"))
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    places = [line.partition(": unknown template 'binery'")[0] for line in done.stdout.splitlines()]
    assert (done.returncode, places) == (1, ["specs/1.yaml:3:27", "specs/8.yaml:3:27"])
