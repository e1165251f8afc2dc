"""Where the data that ships with specrun lies."""

from pathlib import Path
from typing import Literal


def data_folder(name: Literal["schema", "specs", "templates"]) -> Path:
    """A wheel holds the folder inside the package; a checkout holds it beside the package."""
    package = Path(__file__).resolve().parent.parent
    inside = package / name
    return inside if inside.is_dir() else package.parent / name
