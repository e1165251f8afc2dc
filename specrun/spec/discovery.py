"""Which files are specs and templates. It imports only the standard library, as every pytest run loads it."""

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from specrun.util.resources import data_folder
from specrun.util.wording import closest

YAML_SUFFIXES = (".yaml", ".yml")
TEMPLATE_SUFFIX = ".py.j2"
DEFAULT_TEMPLATE_FOLDER = "templates"
# pytest's own default for `norecursedirs`.
SKIPPED_FOLDERS = ("*.egg", ".*", "_darcs", "build", "CVS", "dist", "node_modules", "venv", "{arch}")
_SIDE_FILES = ("._", ".#")  # macOS's attributes and Emacs's locks, each named after the file that it lies beside
_VERSION_KEY = re.compile(r"""^\{?["']?(specrun(?:_known)?)["']? *:""", re.MULTILINE)
_KEY = r"""["']?([\w$-]+)["']? *:"""
# Keys of an entry that say what is run, and what is expected of it.
_TELLING_KEYS = frozenset(
    ("kernel", "template", "call", "tensors", "expect", "dtypes", "ops", "shapes", "tolerance", "grid", "raises")
)
_ENTRY_KEYS = _TELLING_KEYS | {"name", "matrix", "args", "setup", "assert", "layouts", "description"}
_OTHER_FORMATS = frozenset(("openapi", "swagger", "asyncapi", "apiVersion", "$schema"))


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


def version_keys(path: Path) -> set[str]:
    return set(_VERSION_KEY.findall(_start_of(path)))


def is_plainly_no_spec(path: Path) -> bool:
    """Told from its keys, without parsing, since a broken spec is still a spec.

    In doubt it is a spec, and gets a message: an empty or unreadable file too.
    """
    text = _start_of(path)
    lines = [line for line in text.splitlines() if line.strip() and not line.lstrip().startswith(("#", "---", "%"))]
    if not lines or re.search(r"(?im)^[^\w\n]*specrun(?! +[a-z-])", text):  # but not a command in a script
        return False
    top, everywhere = _top_keys(lines), set(re.findall(rf"(?<![\w$-]){_KEY}", "\n".join(lines)))
    if closest("specrun", top, cutoff=0.8) or ("tests" in top and everywhere & _ENTRY_KEYS):
        return False
    if top & _OTHER_FORMATS:
        return True
    of_a_spec = {key for key in top if key in ("tests", "defaults") or closest(key, ("tests", "defaults"), cutoff=0.8)}
    if top and top <= of_a_spec | _ENTRY_KEYS and top - {"name", "description"}:
        return False
    telling = everywhere & _TELLING_KEYS
    return len(telling) < (1 if of_a_spec else 2) and "@triton.jit" not in text


def _top_keys(lines: list[str]) -> set[str]:
    """Of the outermost mapping, or of the mappings in the outermost list."""
    indent = len(lines[0]) - len(lines[0].lstrip(" -{["))
    if lines[0].strip() == "{" and len(lines) > 1:
        return _top_keys(lines[1:])
    key = re.compile(rf"[ \-{{\[]{{{indent}}}{_KEY}")
    return {found[1] for line in lines if (found := key.match(line))}


def _start_of(path: Path) -> str:
    try:
        if not os.path.isfile(path):
            return ""
        with path.open("rb") as stream:
            return stream.read(2**16).replace(b"\0", b"").decode("ascii", "ignore")  # so that UTF-16 reads alike
    except OSError:
        return ""
