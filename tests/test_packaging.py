"""specrun as users get it: installed outside the checkout, from a wheel or from a git URL."""

import site
import sys
from pathlib import Path

import pytest
from source_repository import ROOT, copy_source, run
from warm.parent import RARELY

SPEC = "specrun: 1\ntests:\n  - {name: mine, template: binary, ops: [+], dtypes: [int32]}\n"


@pytest.fixture(scope="module", params=["wheel", "git"])
def environment(request, tmp_path_factory):
    source, environment = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("environment")
    copy_source(source)
    requirement = f"git+{source.as_uri()}"
    if request.param == "wheel":
        run(sys.executable, "-m", "build", "--wheel", cwd=source)
        (requirement,) = source.glob("dist/*.whl")
    run(sys.executable, "-m", "venv", "--without-pip", environment, cwd=environment)
    pip = (sys.executable, "-m", "pip", "--python", environment / "bin/python")
    run(*pip, "install", "--no-deps", requirement, cwd=environment)
    # torch and the rest are borrowed. Python reads no .pth file in a folder added so, hence not the checkout's.
    (packages(environment) / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    (packages(environment) / "quick.pth").write_text(f"import gc; gc.set_threshold({RARELY})")
    return environment


def packages(environment):
    return next(environment.glob("lib/*/site-packages"))


def files_under(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


def test_the_data_ships_inside_the_package(environment, tmp_path):
    for name in ("schema", "specs", "templates"):
        assert files_under(packages(environment) / "specrun" / name) == files_under(ROOT / name)
    schema = run(environment / "bin/specrun", "schema", "--path", cwd=tmp_path).stdout.strip()
    assert Path(schema).is_relative_to(environment.resolve())


def test_run_takes_the_built_in_specs_and_writes_nothing_beside_them(environment, tmp_path):
    before = files_under(environment)
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = --no-such-option\n")
    ids = run(environment / "bin/specrun", "run", "--collect-only", "-q", cwd=tmp_path).stdout.splitlines()
    first = next(line for line in ids if line.startswith("specs/core/arith.yaml::"))
    (temporary := tmp_path / "temporary").mkdir()
    assert "1 passed" in run(environment / "bin/specrun", "run", first, cwd=tmp_path, TMPDIR=str(temporary)).stdout
    assert not list(temporary.glob("specrun*"))
    assert files_under(environment) == before


def test_pytest_runs_a_users_spec(environment, tmp_path):
    (tmp_path / "mine.spec.yaml").write_text(SPEC)
    assert "1 passed" in run(environment / "bin/python", "-m", "pytest", cwd=tmp_path).stdout


def test_without_specs_the_plugin_changes_nothing(environment, tmp_path):
    (tmp_path / "config.yaml").write_text("not: a spec\n")
    heavy = {"torch", "triton", "jinja2", "jsonschema", "yaml"}
    (tmp_path / "test_plain.py").write_text(f"import sys\ndef test_light(): assert not {heavy} & set(sys.modules)\n")
    command = (environment / "bin/python", "-B", "-m", "pytest", "-qq", "-rA", "-p", "no:cacheprovider")
    before = set(tmp_path.iterdir())
    with_plugin = run(*command, "-p", "specrun", cwd=tmp_path, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1").stdout
    assert with_plugin == run(*command, cwd=tmp_path, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1").stdout
    assert set(tmp_path.iterdir()) == before
