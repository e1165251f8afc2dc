"""Run pytest. With no path, it runs the built-in specs."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from specrun.model.options import OPTIONS
from specrun.util.resources import data_folder

# Options whose value may be, or look like, a path.
_TAKE_VALUES = {
    *("-k", "-m", "-c", "-p", "-o", "-W", "-n", "-r", "--tx", "--config-file", "--override-ini", "--rootdir"),
    *("--junitxml", "--junit-xml", "--basetemp", "--confcutdir", "--log-file", "--cov", "--cov-config", "--html"),
    *("--ignore", "--ignore-glob", "--deselect", "--report-log"),
    *(flag for flag, declared in OPTIONS.items() if "metavar" in declared),
}


def run(arguments: argparse.Namespace) -> int:
    # A new process, which is then plain pytest in all: signals, exit status and `sys.path` (hence -P).
    sys.stdout.flush()
    os.execv(sys.executable, [sys.executable, "-P", "-m", "pytest", *pytest_arguments(arguments.words)])


def pytest_arguments(words: Sequence[str]) -> list[str]:
    specs = data_folder("specs")
    paths = [index for index in range(len(words)) if _is_path(words, index)]
    if not all(_is_built_in(words[index], specs) for index in paths):
        return list(words)
    located = [str(specs.parent / word) if index in paths else word for index, word in enumerate(words)]
    # The project around us has no say, ids start at `specs/`, and nothing is written beside the package.
    apart = [
        "-c",
        os.devnull,
        f"--rootdir={specs.parent}",
        "--noconftest",
        "-o",
        f"cache_dir={Path.cwd() / '.pytest_cache'}",
    ]
    return [*apart, *located, *([] if paths else [str(specs)])]


def _is_path(words: Sequence[str], index: int) -> bool:
    word, before = words[index], words[index - 1] if index else ""
    if word.startswith("-") or before in _TAKE_VALUES:
        return False
    if not before.startswith("-") or "=" in before or before == "--pyargs":
        return True
    file = word.partition("::")[0]
    return os.path.exists(file) or "/" in file or file.endswith((".py", ".yaml", ".yml"))


def _is_built_in(word: str, specs: Path) -> bool:
    """A path such as `specs/core`, which only the package has."""
    file = word.partition("::")[0]
    return file.startswith("specs/") and not os.path.exists(file) and os.path.exists(specs.parent / file)
