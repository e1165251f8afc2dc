"""What each mutant did in each case, kept in `.specrun/score` for as long as nothing that it depends on changes."""

import hashlib
import json
import os
import re
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from specrun.model.record import fingerprint
from specrun.model.settings import Settings
from specrun.model.target import Target
from specrun.tools.dependencies import Dependencies, is_users
from specrun.tools.score.model import PassingCase
from specrun.util.files import write_whole

_PLACE = re.compile(r"Location\(file=('[^']*'|\"[^\"]*\"), line=\d+, column=\d+\)")


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def triton_cache() -> Path:
    return Path(os.environ.get("TRITON_CACHE_DIR") or Path(os.environ.get("TRITON_HOME") or Path.home(), ".triton"))


class ResultCache:
    """One file for each case; it holds the results under the last state of what the case depends on."""

    def __init__(self, settings: Settings, target: Target, *, fresh: bool) -> None:
        self._folder, self._fresh = settings.work_folder / "score", fresh
        own = Path(__file__).parents[2]
        self._not_data = [settings.work_folder, triton_cache(), own, *map(Path, ("/proc", "/sys", "/dev"))]
        self._run = (target, settings.level, settings.seed)
        variables = sorted(item for item in os.environ.items() if item[0].startswith(("TRITON_", "TORCH")))
        self._surroundings = digest(variables, _installation())
        self._dependencies, self._lock = Dependencies(), threading.Lock()
        self._kept: dict[PassingCase, tuple[Path, str, dict[str, Any]]] = {}

    def results(self, sample: PassingCase) -> dict[str, Any]:
        """What is put in it is kept by `save`."""
        with self._lock:
            if sample not in self._kept:
                case, results = sample.case, {}
                path = self._folder / f"{digest(case.at.file, case.name, case.level, self._run)}.json"
                state = self._state(sample)
                with suppress(OSError, ValueError, KeyError, TypeError):
                    results = {} if self._fresh else dict(json.loads(path.read_bytes())[state])
                self._kept[sample] = path, state, results
            return self._kept[sample][2]

    def save(self, sample: PassingCase) -> None:
        with self._lock, suppress(OSError):  # which costs only time
            path, state, results = self._kept[sample]
            write_whole(path, json.dumps({state: dict(results)}))

    def _state(self, sample: PassingCase) -> str:
        """Its data, arguments and errors stand in for what cannot be followed, such as an environment variable."""
        case, covered = sample.case, sample.covered
        files = {*self._dependencies.of(case), *(Path(each.file) for each in covered.seen if each.file.endswith(".py"))}
        files.update(filter(self._is_data, map(Path, covered.files)))
        texts = [_file_digest(file) for file in sorted(files) if file.is_file()]
        written = _PLACE.sub("", repr(replace(case, timeout=0))), fingerprint(tuple(case.axes.items()))
        kernels = sorted(each.text for each in covered.seen)
        arguments = sorted(
            f"{function.name} {name} {value!r}"
            for function, given in covered.arguments.items()
            for name, values in given.items()
            for value in values
        )
        return digest(self._surroundings, written, texts, kernels, arguments, covered.data, sample.passed.measurements)

    def _is_data(self, file: Path) -> bool:
        """Python files are followed by their imports, since a process reads each only for its first case."""
        is_foreign = any(file.is_relative_to(folder) for folder in self._not_data) or not is_users(file)
        return file.suffix not in (".py", ".pyc") and not is_foreign


def _file_digest(file: Path) -> str:
    with suppress(OSError), file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
    return ""


def _installation() -> list[int]:
    """A folder of packages is touched whenever one is installed or removed."""
    folders = [Path(entry) for entry in sys.path if Path(entry).name in ("site-packages", "dist-packages")]
    own = sorted(Path(__file__).parents[2].rglob("*.py"))
    return [each.stat().st_mtime_ns for each in (*folders, *own) if each.exists()]
