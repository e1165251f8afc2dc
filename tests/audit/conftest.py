"""The suites that the audit is run on."""

import shutil
from pathlib import Path

import pytest

collect_ignore = ["suites"]


@pytest.fixture(scope="module")
def audit(shared_project):
    """Runs pytest with the audit, in a project that holds the suites."""
    shutil.copytree(Path(__file__).parent / "suites", shared_project.folder, dirs_exist_ok=True)

    def run(*words, target="interpreter"):
        env = {"TRITON_INTERPRET": "1"} if target == "interpreter" else {}
        return shared_project.pytest("--spec-audit", *words, target=target if target == "emulated" else None, env=env)

    return run
