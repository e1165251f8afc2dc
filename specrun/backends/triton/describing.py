"""What a recorder needs to know of an intercepted launch, without Triton's classes."""

import inspect
from typing import Any, NamedTuple

import triton.language as tl
from triton.runtime.autotuner import Autotuner, Heuristics
from triton.runtime.jit import KernelInterface, TensorWrapper
from triton.tools.tensor_descriptor import TensorDescriptor

from specrun.backends.triton.intercepting import Intercepted

DESCRIPTOR, REINTERPRETED, TRITON_DTYPE = TensorDescriptor, TensorWrapper, tl.dtype


class Tuning(NamedTuple):
    config: dict[str, Any]  # the parameters that it sets
    grid: tuple[int, ...]


def unwrapped(value: Any) -> Any:
    return value.value if isinstance(value, tl.constexpr) else value


def jitted_function(value: Any) -> Any:
    """The Python function under `triton.jit`; None for any other value."""
    return value.fn if isinstance(value, KernelInterface) and inspect.isfunction(getattr(value, "fn", None)) else None


def tunings(launch: Intercepted) -> list[Tuning]:
    """The grid under each config; one without settings if nothing is tuned. Only for after the launch."""
    tuner = next((layer for layer in launch.layers if isinstance(layer, Autotuner)), None)
    if tuner is None or not callable(launch.grid):
        return [Tuning({}, grid_under(launch, as_launched(launch)))]
    found = []
    for config in tuner.configs:
        try:
            found.append(Tuning(dict(config.kwargs), grid_under(launch, _supplied(launch, config))))
        except Exception:  # the user's functions need not work under a config that is pruned
            continue
    return found or [Tuning({}, grid_under(launch, as_launched(launch)))]


def as_launched(launch: Intercepted) -> dict[str, Any]:
    """The arguments and options, with what the decorators added to them. Only for after the launch."""
    return _supplied(launch, None)


def grid_under(launch: Intercepted, named: dict[str, Any]) -> tuple[int, ...]:
    parameters = inspect.signature(launch.function).parameters.values()
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    return tuple(map(int, launch.grid(defaults | named) if callable(launch.grid) else launch.grid))


def _supplied(launch: Intercepted, config: Any) -> dict[str, Any]:
    named = launch.arguments | launch.options
    for layer in launch.layers:
        if isinstance(layer, Autotuner):
            named |= (config or layer.best_config).all_kwargs()
        for name, heuristic in layer.values.items() if isinstance(layer, Heuristics) else ():
            named[name] = heuristic(named)
    return named
