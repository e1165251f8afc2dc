"""What pytest's configuration says of specs, read as pytest reads it but without importing it."""

import configparser
import shlex
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from specrun.model.location import Location
from specrun.spec.discovery import DEFAULT_TEMPLATE_FOLDER, SKIPPED_FOLDERS, find_specs, is_spec_file, unconfigured_root
from specrun.spec.files import absolute, read_text
from specrun.spec.problems import Invalid
from specrun.util.wording import shorten

# In pytest's order, each with its section. The first four count even without the section.
_CONFIG_FILES = {
    **dict.fromkeys(("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini"), "pytest"),
    "pyproject.toml": "tool.pytest",
    "tox.ini": "pytest",
    "setup.cfg": "tool:pytest",
}


@dataclass(frozen=True)
class Project:
    root: Path
    template_dirs: tuple[Path, ...]
    patterns: tuple[str, ...] = ()
    skipped: tuple[str, ...] = SKIPPED_FOLDERS
    python_path: tuple[Path, ...] = ()
    level: str = ""
    is_configured: bool = True  # a file fixes the root, wherever the command is given

    def specs_under(self, folder: Path) -> Iterator[Path]:
        return find_specs(folder, patterns=self.patterns, root=self.root, skipped=self.skipped)

    def is_spec(self, path: Path, *, named: bool) -> bool:
        return is_spec_file(path, named=named, patterns=self.patterns, root=self.root)


def find_project(path: Path) -> Project:
    """The project in which `pytest PATH` would run. Raises `Invalid` for a broken configuration."""
    path = absolute(path)
    start = path if path.is_dir() else path.parent
    folders = [start, *start.parents]
    for file in (folder / name for folder in folders for name in _CONFIG_FILES):
        if file.is_file() and (settings := _settings(file)) is not None:
            return _configured(file, settings)
    marked = (folder for name in ("pyproject.toml", "setup.py") for folder in folders if (folder / name).is_file())
    if root := next(marked, None):
        return Project(root, (root / DEFAULT_TEMPLATE_FOLDER,))
    rootdir = Path.cwd() if start.is_relative_to(Path.cwd()) else start
    root = unconfigured_root(rootdir)
    templates = tuple(dict.fromkeys(folder / DEFAULT_TEMPLATE_FOLDER for folder in (rootdir, root)))
    return Project(root, templates, is_configured=False)


def _configured(file: Path, settings: Mapping[str, Any]) -> Project:
    def words(key: str, default: tuple[str, ...]) -> tuple[str, ...]:
        value = settings.get(key, default)
        try:
            return tuple(shlex.split(value) if isinstance(value, str) else map(str, value))
        except (ValueError, TypeError):
            raise Invalid(Location(str(file), 1), f"'{key}' must be a list of words") from None

    folders = tuple(file.parent / name for name in words("specrun_templates", (DEFAULT_TEMPLATE_FOLDER,)))
    path = tuple(file.parent / name for name in words("pythonpath", ()))
    patterns, skipped = words("specrun_files", ()), words("norecursedirs", SKIPPED_FOLDERS)
    return Project(file.parent, folders, patterns, skipped, path, str(settings.get("specrun_level", "")))


def _settings(file: Path) -> Mapping[str, Any] | None:
    read = _toml_section if file.suffix == ".toml" else _ini_section
    try:
        section = read(read_text(file), _CONFIG_FILES[file.name])
    except (tomllib.TOMLDecodeError, configparser.Error) as error:
        raise Invalid(Location(str(file), 1), f"cannot read pytest's settings: {shorten(str(error), 200)}") from None
    return {} if section is None and "pytest" in file.name else section


def _toml_section(text: str, name: str) -> Mapping[str, Any] | None:
    table: Any = tomllib.loads(text)
    for key in name.split("."):
        table = table.get(key) if isinstance(table, dict) else None
    section = table.get("ini_options", table) if isinstance(table, dict) else None
    return section if isinstance(section, dict) else None


def _ini_section(text: str, name: str) -> Mapping[str, Any] | None:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(text)
    return dict(parser[name]) if name in parser else None
