"""Imports the user's code: named kernels, and modules that lie beside a spec."""

import hashlib
import importlib.util
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from types import ModuleType

from specrun.backends import switches
from specrun.model.case import Case, Kernel
from specrun.util.modules import fresh_module
from specrun.util.packages import import_root

# Two folders may each hold a `kernels.py`; each folder's modules are in sys.modules only for its own cases.
_put_aside: dict[str, dict[str, ModuleType]] = defaultdict(dict)


@contextmanager
def neighbours_importable(case: Case) -> Iterator[None]:
    """Puts the folders of the case's files on the path, after the user's own."""
    files = [case.kernel and case.kernel.file, *(source.file for source in case.sources), case.at.file]
    roots = dict.fromkeys(str(import_root(Path(file))) for file in files if file)
    folders = [root for root in roots if root not in sys.path]
    sys.path.extend(folders)
    for folder in reversed(folders):
        sys.modules.update(_put_aside[folder])
    known = len(sys.modules)
    try:
        yield
    finally:
        imported = list(sys.modules.items())[known:] if len(sys.modules) > known else []
        for folder in folders:
            _put_aside[folder].update(pair for pair in imported if _was_found_in(folder, *pair))
            for name in _put_aside[folder]:
                sys.modules.pop(name, None)
        sys.path[:] = [entry for entry in sys.path if entry not in folders]


def _was_found_in(folder: str, name: str, module: object) -> bool:
    spec = vars(module).get("__spec__") if isinstance(module, ModuleType) else None
    places = [spec.origin or "", *(spec.submodule_search_locations or ())] if spec else []
    stem = f"{folder}/{name.partition('.')[0]}"
    return any(place == stem or place.startswith((f"{stem}.", f"{stem}/")) for place in map(str, places))


def named_kernel(kernel: Kernel) -> object:
    module = _module_at(Path(kernel.file)) if kernel.file else _import(str(kernel.module))
    return reduce(getattr, str(kernel.name).split("."), module)


def _import(name: str) -> ModuleType:
    __import__(name)  # which `switches` sees, unlike `importlib`
    return sys.modules[name]


def _module_at(file: Path) -> ModuleType:
    """Under its ordinary name where that leads to this very file, so that relative imports work."""
    parts = file.relative_to(import_root(file)).with_suffix("").parts
    name = ".".join(parts).removesuffix(".__init__")
    with switches.importing(parts[0]):  # finding a module imports the packages around it
        if all(part.isidentifier() for part in parts) and _origin(name) == file.resolve():
            return _import(name)
    name = f"specrun_file_{hashlib.sha256(bytes(file)).hexdigest()[:12]}"
    with switches.importing(name):
        if name not in sys.modules:
            try:
                fresh_module(name, file)
            except BaseException:
                del sys.modules[name]
                raise
    return sys.modules[name]


def _origin(name: str) -> Path | None:
    try:
        spec = importlib.util.find_spec(name)
    except (ModuleNotFoundError, ValueError):
        return None
    return Path(spec.origin).resolve() if spec and spec.origin else None
