"""Which files are specs and templates. It imports only the standard library, as every pytest run loads it."""

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from specrun.util.resources import data_folder

YAML_SUFFIXES = (".yaml", ".yml")
TEMPLATE_SUFFIX = ".py.j2"
DEFAULT_TEMPLATE_FOLDER = "templates"
# pytest's own default for `norecursedirs`.
SKIPPED_FOLDERS = ("*.egg", ".*", "_darcs", "build", "CVS", "dist", "node_modules", "venv", "{arch}")
_VERSION_KEY = re.compile(rb"""^[\xbb\xbf\xef\xfe\xff]*\{?["']?(specrun(?:_known)?)["']? *:""", re.MULTILINE)


def is_spec_file(path: Path, *, named: bool, patterns: Sequence[str], root: Path) -> bool:
    """`named`: the command line names this very file. `patterns`: the ini value `specrun_files`."""
    if path.suffix.lower() not in YAML_SUFFIXES or is_template_file(path):
        return False
    return (named or _lies_among_specs(path, patterns, root)) and not is_known_file(path)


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
    if path.suffix.lower() not in YAML_SUFFIXES or not os.path.isfile(path):
        return False
    try:
        with path.open("rb") as stream:
            text = stream.read(2**16).replace(b"\0", b"")  # so that UTF-16 reads alike
    except OSError:
        return False
    return set(_VERSION_KEY.findall(text)) == {b"specrun_known"}


def find_specs(
    folder: Path, *, patterns: Sequence[str], root: Path, skipped: Sequence[str] = SKIPPED_FOLDERS
) -> Iterator[Path]:
    """The specs that pytest would collect under a folder."""
    return (
        path for path in find_yaml(folder, skipped) if is_spec_file(path, named=False, patterns=patterns, root=root)
    )


def find_yaml(folder: Path, skipped: Sequence[str]) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if _is_searched(Path(parent, name), skipped))
        yield from (Path(parent, name) for name in sorted(files) if name.lower().endswith(YAML_SUFFIXES))


def _is_searched(folder: Path, skipped: Sequence[str]) -> bool:
    is_environment = os.path.isfile(folder / "pyvenv.cfg") or os.path.isdir(folder / "conda-meta")
    return not is_environment and not any(_matches(folder.parts, pattern) for pattern in skipped)


def template_folders(spec_folder: Path, configured: Sequence[Path]) -> list[Path]:
    """In the order of look-up."""
    return list(dict.fromkeys(Path(os.path.abspath(f)) for f in (spec_folder, *configured, data_folder("templates"))))


def template_names(folders: Sequence[Path]) -> list[str]:
    names = {
        path.name.removesuffix(TEMPLATE_SUFFIX) for folder in folders for path in folder.glob(f"*{TEMPLATE_SUFFIX}")
    }
    return sorted(name for name in names if not name.startswith("_"))
