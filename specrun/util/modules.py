"""Runs a Python file without the import system, which would keep it, and write its bytecode beside it."""

import sys
from pathlib import Path
from types import ModuleType


def fresh_module(name: str, file: Path) -> ModuleType:
    """It stands in `sys.modules` while it runs, since dataclasses and Triton look a module up by its name."""
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(file)
    exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    return module
