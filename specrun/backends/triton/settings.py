"""What a case can switch in Triton: knobs, hooks, allocators and the driver. Importing this makes them known."""

from typing import Any

from triton import knobs
from triton.runtime import _allocation, driver

from specrun.backends.switches import KNOWN, UNSET, Switches

_GROUPS = [each for each in vars(knobs).values() if isinstance(each, knobs.base_knobs)]
_CHAINS = [each for each in vars(type(knobs.runtime)).values() if isinstance(each, knobs.HookChain)]
_ALLOCATORS = (_allocation._allocator, _allocation._profile_allocator)


def read_environment() -> None:
    """Triton reads some variables only at import."""
    knobs.refresh_knobs()


def drop_hooks() -> None:
    """Those that the user's profiler or logger has on compiles and launches."""
    for chain in _CHAINS:
        chain.calls = []
    for name in [name for name in vars(knobs.runtime) if name.endswith("_hook")]:
        del vars(knobs.runtime)[name]


def _knobs() -> dict[Any, Any]:
    return {(group, name): value for group in _GROUPS for name, value in vars(group).items()}


def _write_knob(key: tuple[object, str], value: object) -> None:
    """Not by `setattr`, which would set the knob's variable too."""
    group, name = key
    if value is UNSET:
        vars(group).pop(name, None)
    else:
        vars(group)[name] = value


KNOWN.extend(
    [
        Switches(_knobs, _write_knob),
        Switches(lambda: {each: tuple(each.calls) for each in _CHAINS}, lambda c, to: setattr(c, "calls", list(to))),
        Switches(lambda: {each: each.get() for each in _ALLOCATORS}, lambda allocator, to: allocator.set(to)),
        Switches(lambda: {"driver": driver._active}, lambda _, to: driver.set_active(to)),
    ]
)
