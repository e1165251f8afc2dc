"""The user's Python files that a case can reach through `import` statements, found without running any."""

import ast
import importlib.util
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from specrun.model.case import Case
from specrun.util.packages import import_root

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))


class Dependencies:
    """It remembers what it has read, so make a new one after files have changed."""

    def __init__(self) -> None:
        importlib.invalidate_caches()
        self._known: dict[object, frozenset[Path]] = {}

    def of(self, case: Case) -> frozenset[Path]:
        texts = tuple(source.text for source in case.sources if "import" in source.text)
        named = [source.file for source in case.sources] + [case.kernel and case.kernel.file]
        files = tuple(Path(file) for file in named if file)
        key = (case.at.file, texts, files, module := case.kernel and case.kernel.module)
        if key not in self._known:
            folders = [*map(Path, sys.path), *map(import_root, files), Path(case.at.file).parent]
            modules = [name for text in texts for name in _imported(text, "")] + ([module] if module else [])
            self._known[key] = _closure(
                [*files, *(file for name in modules for file in _files(name, folders))], folders
            )
        return self._known[key]


def may_keep_state(case: Case) -> bool:
    """Whether a run of it can leave something in its process for the next: a counter, a cache, a workspace.

    A case's own module is made anew for each run. What it imports is not.
    """
    if any(source.file for source in case.sources) or (case.kernel and (case.kernel.file or case.kernel.module)):
        return True
    return any(foreign_modules(source.text) for source in case.sources)


def foreign_modules(source: str) -> set[str]:
    """The packages that it imports, beyond Python's own, torch, Triton and NumPy."""
    packages = {name.partition(".")[0] for name in _imported(source, "")}
    return packages - {*sys.stdlib_module_names, "torch", "triton", "numpy"}


def _closure(files: list[Path], folders: Sequence[Path]) -> frozenset[Path]:
    found: set[Path] = set()
    while files:
        if (file := files.pop()) not in found:
            found.add(file)
            package = ".".join(file.parent.relative_to(import_root(file)).parts)
            with suppress(OSError):
                files += [each for name in _imported(file.read_bytes(), package) for each in _files(name, folders)]
    return frozenset(found)


@lru_cache(maxsize=4096)
def _imported(source: str | bytes, package: str) -> list[str]:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # half written: its case will say so
        return []
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                names += [f"{base}.{alias.name}" for alias in node.names]
    return names


def _files(module: str, folders: Sequence[Path]) -> Iterator[Path]:
    """Every file that importing the module may run, its packages' too, whether it is there yet or not.

    Installed libraries are left out.
    """
    parts = module.split(".")
    homes = _homes(parts[0])
    users = [folder for folder in (*folders, *(homes or ())) if is_users(folder)]
    holding = [folder for folder in users if (folder / parts[0]).is_dir() or (folder / f"{parts[0]}.py").is_file()]
    for folder in holding or (users if homes is None else ()):
        for depth in range(1, len(parts) + 1):
            stem = folder.joinpath(*parts[:depth])
            yield from (stem / "__init__.py", stem.with_suffix(".py"))


def _homes(name: str) -> list[Path] | None:
    """None if Python finds no such module. An editable install may be found by a hook, not through the path."""
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return []
    if spec is None:
        return None
    return [import_root(Path(spec.origin))] if spec.origin and spec.has_location else []


def is_users(folder: Path) -> bool:
    return not {"site-packages", "dist-packages"} & set(folder.parts) and not folder.is_relative_to(_STANDARD_LIBRARY)
