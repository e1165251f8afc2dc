"""Finds a backend by its name."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points

from specrun.backends.protocol import Backend
from specrun.model.backends import BUILT_IN, Ability
from specrun.model.signals import Unsupported

GROUP = "specrun.backends"


@cache
def backend_named(name: str) -> Backend:
    return _class_named(name)()


def can(name: str, ability: Ability) -> bool:
    """It loads no library."""
    return ability in (BUILT_IN[name].abilities if name in BUILT_IN else _class_named(name).abilities)


def _class_named(name: str) -> type[Backend]:
    # The built-in ones are no entry points, because scanning every installed package takes as long as a hundred cases.
    if name in BUILT_IN:
        point = EntryPoint(name, BUILT_IN[name].entry_point, GROUP)
    elif not (point := next(iter(entry_points(group=GROUP, name=name)), None)):  # type: ignore[assignment]
        raise Unsupported(f"no backend named '{name}' is installed")
    found: type[Backend] = point.load()
    return found
