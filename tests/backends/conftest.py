import shutil
from pathlib import Path

import pytest
from projects import Project


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """A project that holds this folder's specs."""
    project = Project(tmp_path_factory.mktemp("backends"))
    for file in Path(__file__).parent.iterdir():
        if file.suffix == ".yaml" or file.stem.endswith("_kernels"):
            shutil.copy(file, project.folder)
    return project
