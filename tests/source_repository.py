"""The files that an install needs, as they are now, in a git repository of their own."""

import os
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).parent.parent
SHIPPED = ("specrun", "schema", "templates", "specs", "pyproject.toml", "README.md", ".pre-commit-hooks.yaml")


def run(*command, cwd, check=True, **variables):
    """Without the variables that would lead git or Python back to the checkout, or have each new pip compiled anew."""
    dropped = ("GIT_", "PYTHONPATH", "PYTHONDONTWRITEBYTECODE")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    done = subprocess.run(
        command, cwd=cwd, env=kept | variables, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    assert done.returncode == 0 or not check, done.stdout
    return done


def commit_all(folder):
    """Gives the commit's hash."""
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    run("git", "init", "-q", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", *identity, "commit", "-qm", "Add all", "--no-verify", cwd=folder)
    return run("git", "rev-parse", "HEAD", cwd=folder).stdout.strip()


def copy_source(folder):
    """Gives the commit's hash."""
    for name in SHIPPED:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, folder / name)
    return commit_all(folder)
