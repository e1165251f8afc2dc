"""Finds a backend by its name."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points

from specrun.backends.protocol import Backend
from specrun.model.signals import Unsupported

GROUP = "specrun.backends"
# Listed here, not as entry points, because scanning every installed package takes as long as a hundred cases.
_BUILT_IN = {
    "triton": "specrun.backends.triton:TritonBackend",
    "jax": "specrun.backends.jax:JaxBackend",
    "tilelang": "specrun.backends.tilelang:TileLangBackend",
}


@cache
def backend_named(name: str) -> Backend:
    if name in _BUILT_IN:
        point = EntryPoint(name, _BUILT_IN[name], GROUP)
    elif not (point := next(iter(entry_points(group=GROUP, name=name)), None)):  # type: ignore[assignment]
        raise Unsupported(f"no backend named '{name}' is installed")
    backend: Backend = point.load()()
    return backend
