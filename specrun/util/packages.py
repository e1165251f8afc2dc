"""Where a Python file is imported from."""

from pathlib import Path


def import_root(file: Path) -> Path:
    """The folder above the file's outermost package; for any other file, its own folder."""
    folder = file.parent
    while file.suffix == ".py" and (folder / "__init__.py").is_file() and folder.parent != folder:
        folder = folder.parent
    return folder
