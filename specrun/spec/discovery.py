"""Which files are specs and templates. It imports only the standard library, as every pytest run loads it."""

import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from specrun.spec.sniffing import is_plainly_no_spec, version_keys
from specrun.util.resources import data_folder

YAML_SUFFIXES = (".yaml", ".yml")
TEMPLATE_SUFFIX = ".py.j2"
DEFAULT_TEMPLATE_FOLDER = "templates"
# pytest's own default for `norecursedirs`.
SKIPPED_FOLDERS = ("*.egg", ".*", "_darcs", "build", "CVS", "dist", "node_modules", "venv", "{arch}")
_SIDE_FILES = ("._", ".#")  # macOS's attributes and Emacs's locks, each named after the file that it lies beside


def is_spec_file(path: Path, *, named: bool, patterns: Sequence[str], root: Path) -> bool:
    """`named`: the command line names this very file. `patterns`: the ini value `specrun_files`."""
    if path.suffix.lower() not in YAML_SUFFIXES or is_template_file(path):
        return False
    if named:
        return not is_known_file(path)
    if is_side_file(path) or not _lies_among_specs(path, patterns, root):
        return False
    return not is_known_file(path) and not is_plainly_no_spec(path)


def is_side_file(path: Path) -> bool:
    return path.name.startswith(_SIDE_FILES)


def unconfigured_root(folder: Path) -> Path:
    """Where ids start if no file of pytest's says so: a run from inside `specs` counts from the folder above that."""
    for above in (folder, *folder.parents):
        if os.path.isdir(above / "specs") or os.path.exists(above / ".git"):
            return above if folder.is_relative_to(above / "specs") else folder
    return folder


def _lies_among_specs(path: Path, patterns: Sequence[str], root: Path) -> bool:
    # Folders above the root do not count: a project may itself lie in one called `specs`.
    parts = (root.name, *path.relative_to(root).parts) if path.is_relative_to(root) else path.parts
    if patterns:
        return any(_matches(parts, pattern) for pattern in patterns)
    return "specs" in parts[:-1] or path.stem.endswith(".spec")


def _matches(parts: Sequence[str], pattern: str) -> bool:
    """A pattern matches the end of a path. `*` crosses folders only in a pattern that holds a slash."""
    pattern = pattern.removeprefix("./")
    if "/" not in pattern:
        return fnmatchcase(parts[-1], pattern)
    return fnmatchcase("/" + "/".join(parts), "*/" + pattern.lstrip("/").replace("**/", "*"))


def is_template_file(path: Path) -> bool:
    """A template's source or its YAML, or a file of macros."""
    if path.suffix in YAML_SUFFIXES:
        return os.path.isfile(path.with_name(path.stem + TEMPLATE_SUFFIX))
    return path.suffix == ".j2"


def is_known_file(path: Path) -> bool:
    """Of known failures, by its version's key. A file that has a spec's key too stays a spec, and is refused."""
    return path.suffix.lower() in YAML_SUFFIXES and version_keys(path) == {"specrun_known"}


def find_specs(
    folder: Path, *, patterns: Sequence[str], root: Path, skipped: Sequence[str] = SKIPPED_FOLDERS
) -> Iterator[Path]:
    """The specs that pytest would collect under a folder."""
    return (
        path for path in find_yaml(folder, skipped) if is_spec_file(path, named=False, patterns=patterns, root=root)
    )


def find_yaml(folder: Path, skipped: Sequence[str]) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder, followlinks=True):
        below = (Path(parent, name) for name in folders)
        folders[:] = sorted(each.name for each in below if _is_searched(each, skipped) and not _is_loop(each))
        yield from (Path(parent, name) for name in sorted(files) if name.lower().endswith(YAML_SUFFIXES))


def _is_searched(folder: Path, skipped: Sequence[str]) -> bool:
    is_environment = os.path.isfile(folder / "pyvenv.cfg") or os.path.isdir(folder / "conda-meta")
    return not is_environment and not any(_matches(folder.parts, pattern) for pattern in skipped)


def _is_loop(folder: Path) -> bool:
    return folder.is_symlink() and any(folder.samefile(above) for above in folder.parents)


def template_folders(spec_folder: Path, configured: Sequence[Path]) -> list[Path]:
    """In the order of look-up."""
    return list(dict.fromkeys(Path(os.path.abspath(f)) for f in (spec_folder, *configured, data_folder("templates"))))


def template_names(folders: Sequence[Path]) -> list[str]:
    names = {
        path.name.removesuffix(TEMPLATE_SUFFIX) for folder in folders for path in folder.glob(f"*{TEMPLATE_SUFFIX}")
    }
    return sorted(name for name in names if not name.startswith(("_", *_SIDE_FILES)))
