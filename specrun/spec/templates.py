"""Finding templates, and reading their two files."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from specrun.spec.discovery import TEMPLATE_SUFFIX, YAML_SUFFIXES, template_names
from specrun.spec.files import absolute, read_text
from specrun.spec.jinja.rendering import file_as_scalar
from specrun.spec.problems import Invalid, Problems
from specrun.spec.yaml.document import check_version
from specrun.spec.yaml.nodes import Map, Scalar, has_flaw
from specrun.spec.yaml.reader import read_yaml
from specrun.spec.yaml.schema import check_schema, load_schema
from specrun.util.wording import did_you_mean, shorten


@dataclass(frozen=True)
class KernelTemplate:
    source: Scalar
    keys: Map  # its YAML: entry keys as defaults


class Templates:
    def __init__(self, folders: Sequence[Path], problems: Problems, note_file: Callable[[Path], None]) -> None:
        self.folders, self.problems, self.note_file = folders, problems, note_file
        self._read: dict[Path, KernelTemplate | None] = {}

    def get(self, name: Scalar) -> KernelTemplate | None:
        return self.read(self._find(name))

    def read(self, path: Path) -> KernelTemplate | None:
        """None for a template with problems of its own, which are reported once."""
        if path not in self._read:
            self._read[path] = None
            self._read[path] = self._load(path)
        return self._read[path]

    def _find(self, name: Scalar) -> Path:
        stem = name.text.removesuffix(TEMPLATE_SUFFIX)
        for folder in self.folders:
            path = folder / (stem + TEMPLATE_SUFFIX)
            if os.path.isfile(path) and not path.name.startswith("_"):
                return absolute(path)
        for folder in self.folders:  # so that `watch` sees it appear
            self.note_file(folder / (stem + TEMPLATE_SUFFIX))
        hint = did_you_mean(stem, template_names(self.folders), or_list=True)
        raise Invalid(name.at, f"unknown template '{shorten(stem)}'{hint}")

    def _load(self, path: Path) -> KernelTemplate | None:
        self.note_file(path)
        source = file_as_scalar(path, read_text(path))
        beside = [path.with_name(path.name.removesuffix(TEMPLATE_SUFFIX) + suffix) for suffix in YAML_SUFFIXES]
        keys_file = next(filter(os.path.isfile, beside), None)
        if keys_file:
            self.note_file(keys_file)
        keys = (keys_file and read_yaml(keys_file, self.problems)) or Map(source.at)
        if isinstance(keys, Map) and "tests" in keys.items:
            message = f"this file is read as the defaults of the template {path.name}; give a spec another name"
            raise Invalid(keys.key_at["tests"], message)
        if isinstance(keys, Map) and "specrun" in keys.items:
            check_version(keys)
        check_schema(keys, load_schema("spec.schema.json", "template"), self.problems)
        return KernelTemplate(source, keys) if isinstance(keys, Map) and not has_flaw(keys) else None
