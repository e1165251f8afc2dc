"""Imports the library that an optional backend needs."""

import importlib
import importlib.util
import warnings
from types import ModuleType

from specrun.backends import switches
from specrun.model.signals import Unsupported


def require_extra(module: str, extra: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise Unsupported(f"{module} is not installed; it comes with the extra specrun[{extra}]")


def import_extra(module: str, extra: str) -> ModuleType:
    """An absent library skips the case. One that is there but broken is an error, so that nobody overlooks it."""
    require_extra(module, extra)
    with warnings.catch_warnings(), switches.importing(module):
        warnings.simplefilter("ignore")  # they would land on whichever case is first
        return importlib.import_module(module)
