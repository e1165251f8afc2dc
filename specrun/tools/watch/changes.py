"""Notices saves, and works out which cases they affect."""

import dataclasses
import hashlib
import importlib.util
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from specrun.model.location import display_path
from specrun.model.record import fingerprint
from specrun.spec import CaseRef, Problem, Spec
from specrun.tools.dependencies import Dependencies

Stamp = tuple[int, int, int] | None


@dataclasses.dataclass
class Changes:
    cases: dict[str, CaseRef] = dataclasses.field(default_factory=dict)  # by id
    problems: list[Problem] = dataclasses.field(default_factory=list)


class Tracker:
    def __init__(self, find: Callable[[], Iterable[Path]], load: Callable[[Path], Spec]) -> None:
        self._find, self._load = find, load
        self._stamps: dict[Path, dict[Path, Stamp]] = {}  # by spec, every file that it depends on
        self._essences: dict[Path, dict[str, bytes]] = {}  # by spec and case
        self._reopened: set[Path] = set()

    def changed_specs(self) -> list[Path]:
        paths = list(dict.fromkeys(self._find()))
        for gone in self._stamps.keys() - set(paths):
            del self._stamps[gone]
        return [path for path in paths if self._needs_reading(path)]

    def _needs_reading(self, path: Path) -> bool:
        return path in self._reopened or path not in self._stamps or _any_changed(self._stamps[path])

    def changes(self, paths: Iterable[Path]) -> Changes:
        changes, dependencies = Changes(), Dependencies()
        for path in paths:
            # Stamped before they are read, so that a save in the meantime counts as another change.
            before = {file: _stamp(file) for file in (path, *self._stamps.get(path, ()))}
            _drop_bytecode(file for file, stamp in self._stamps.get(path, {}).items() if before[file] != stamp)
            spec = self._load(path)
            self._reopened.discard(path)
            self._stamps[path] = {file: before.get(file) or _stamp(file) for file in spec.files}
            changes.problems += spec.problems
            if spec.problems:  # what its cases depended on may be what mends it
                self._stamps[path] |= before
            else:
                changes.cases |= self._affected(spec, dependencies, before)
        return changes

    def reopen(self, ids: Iterable[str]) -> None:
        """These cases did not finish, so the next changes hold them again, whatever was saved."""
        unfinished = set(ids)
        for path, essences in self._essences.items():
            file = display_path(path)
            for name in [name for name in essences if f"{file}::{name}" in unfinished]:
                del essences[name]
                self._reopened.add(path)

    def _affected(self, spec: Spec, dependencies: Dependencies, before: Mapping[Path, Stamp]) -> dict[str, CaseRef]:
        earlier, stamps = self._essences.get(spec.path, {}), self._stamps[spec.path]
        essences = self._essences[spec.path] = {}
        affected = {}
        for ref in spec.cases:
            files = sorted(dependencies.of(case := ref.build()))
            stamps |= {file: before.get(file) or _stamp(file) for file in files if file not in stamps}
            words = [*_essence(case), *(f"{file}{stamps[file]}" for file in files)]
            essences[ref.name] = hashlib.sha256("\0".join(words).encode(errors="replace")).digest()
            if essences[ref.name] != earlier.get(ref.name):
                affected[f"{display_path(spec.path)}::{ref.name}"] = ref
        return affected


def _essence(value: object) -> Iterator[str]:
    """All that can change a verdict: not the lines on which things are written."""
    if dataclasses.is_dataclass(value):
        value = {name: field for name, field in vars(value).items() if name not in ("at", "origins")}
    if isinstance(value, Mapping):
        value = tuple(value.items())
    if isinstance(value, tuple):
        yield from ("(", *(word for item in value for word in _essence(item)), ")")
    else:
        yield fingerprint(value)


def _stamp(file: Path) -> Stamp:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


def _any_changed(stamps: Mapping[Path, Stamp]) -> bool:
    return any(_stamp(file) != stamp for file, stamp in stamps.items())


def _drop_bytecode(files: Iterable[Path]) -> None:
    """Python trusts bytecode whose source has the same size and the same whole second."""
    for file in files:
        if file.suffix == ".py":
            with suppress(OSError):
                Path(importlib.util.cache_from_source(str(file))).unlink()
