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
from specrun.tools.score.model import Sample
from specrun.tools.watch.dependencies import Dependencies
from specrun.util.files import write_whole

_PLACE = re.compile(r"Location\(file=('[^']*'|\"[^\"]*\"), line=\d+, column=\d+\)")


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


class Memory:
    """One file for each case; it holds the results under the last state of what the case depends on."""

    def __init__(self, settings: Settings, target: Target, *, fresh: bool) -> None:
        self._folder, self._fresh = settings.work_folder / "score", fresh
        self._run = (target, settings.level, settings.seed)
        variables = sorted(item for item in os.environ.items() if item[0].startswith(("TRITON_", "TORCH")))
        self._surroundings = digest(variables, _installation())
        self._dependencies, self._lock = Dependencies(), threading.Lock()
        self._kept: dict[Sample, tuple[Path, str, dict[str, Any]]] = {}

    def results(self, sample: Sample) -> dict[str, Any]:
        """What is put in it is kept."""
        with self._lock:
            if sample not in self._kept:
                case, results = sample.case, {}
                path = self._folder / f"{digest(case.at.file, case.name, case.level, self._run)}.json"
                state = self._state(sample)
                with suppress(OSError, ValueError, KeyError, TypeError):
                    results = {} if self._fresh else dict(json.loads(path.read_bytes())[state])
                self._kept[sample] = path, state, results
            return self._kept[sample][2]

    def save(self) -> None:
        with self._lock, suppress(OSError):  # which costs only time
            for path, state, results in self._kept.values():
                write_whole(path, json.dumps({state: dict(results)}))

    def _state(self, sample: Sample) -> str:
        """The case's errors stand in for what cannot be followed, such as a file of data that its setup reads."""
        case, functions = sample.case, sample.covered.seen
        files = {*self._dependencies.of(case), *(Path(each.file) for each in functions if each.file.endswith(".py"))}
        texts = [digest(file.read_bytes()) for file in sorted(files) if file.is_file()]
        written = _PLACE.sub("", repr(replace(case, timeout=0))), fingerprint(tuple(case.axes.items()))
        kernels = sorted(each.text for each in functions)
        return digest(self._surroundings, written, texts, kernels, sample.passed.measurements)


def _installation() -> list[int]:
    """A folder of packages is touched whenever one is installed or removed."""
    folders = [Path(entry) for entry in sys.path if Path(entry).name in ("site-packages", "dist-packages")]
    own = sorted(Path(__file__).parents[2].rglob("*.py"))
    return [each.stat().st_mtime_ns for each in (*folders, *own) if each.exists()]
