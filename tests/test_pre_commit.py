"""The published hook, installed by the real pre-commit from a local git URL."""

import sys

from source_repository import ROOT, commit_all, copy_source, run

PRE_COMMIT = (sys.executable, "-m", "pre_commit")
TEMPLATE = "@triton.jit\ndef fill(out):\n    tl.store(out, {{ value }})\n"
FILES = {
    "specs/fill.yaml": "specrun: 1\ntests:\n  - {name: fill, template: fill, matrix: {value: [1]}}\n",
    "specs/built in.yaml": "specrun: 1\ntests:\n  - {name: add, template: binary, ops: [+], dtypes: [int8]}\n",
    "templates/fill.py.j2": TEMPLATE,
    "templates/fill.yaml": "tensors: {out: {shape: []}}\nexpect: {out: value}\n",
    "workflow.yaml": "on: push\n",
}


def test_the_hook(tmp_path_factory):
    source, project, home = (tmp_path_factory.mktemp(name) for name in ("source", "project", "home"))
    config = f"repos:\n- repo: {source.as_uri()}\n  rev: '{copy_source(source)}'\n  hooks: [{{id: specrun-validate}}]\n"
    for name, text in {**FILES, ".pre-commit-config.yaml": config}.items():
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text(text)
    commit_all(project)

    variables = {"PRE_COMMIT_HOME": str(home), "PIP_COMPILE": "0"}  # the hook imports little of what pip would compile
    clean = run(*PRE_COMMIT, "run", "--all-files", "--verbose", cwd=project, **variables)
    assert "2 files checked: 2 cases, no problems" in clean.stdout
    installed = {path.name.partition("-")[0] for path in home.glob("*/py_env*/lib/*/site-packages/*.dist-info")}
    assert "specrun" in installed and not installed & {"torch", "triton", "numpy"}

    (project / "templates/fill.py.j2").write_text(TEMPLATE.replace("value", "valeu"))
    run("git", "add", "templates", cwd=project)
    broken = run(*PRE_COMMIT, "run", cwd=project, check=False, PRE_COMMIT_HOME=str(home))
    message = (
        "templates/fill.py.j2:3:1: unknown name 'valeu' in Jinja; did you mean 'value'? (used at specs/fill.yaml:3)"
    )
    assert broken.returncode == 1 and message in broken.stdout.splitlines()

    run("git", "reset", "--hard", cwd=project)
    run("git", "rm", "templates/fill.py.j2", cwd=project)
    deleted = run(*PRE_COMMIT, "run", cwd=project, check=False, PRE_COMMIT_HOME=str(home))
    assert deleted.returncode == 1 and "specs/fill.yaml:3:28: unknown template 'fill'" in deleted.stdout


def test_this_repositorys_own_hooks_are_well_formed(tmp_path):
    done = run(*PRE_COMMIT, "validate-config", ".pre-commit-config.yaml", cwd=ROOT, PRE_COMMIT_HOME=str(tmp_path))
    assert done.stdout == ""
