"""What a recorder needs to know of an intercepted launch, without Triton's classes."""

import inspect
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import triton.language as tl
from triton.runtime.jit import KernelInterface, TensorWrapper
from triton.tools.tensor_descriptor import TensorDescriptor

from specrun.backends.launch import Launch

DESCRIPTOR, REINTERPRETED, TRITON_DTYPE = TensorDescriptor, TensorWrapper, tl.dtype


class Tuning(NamedTuple):
    config: dict[str, Any]  # the parameters that it sets
    grid: tuple[int, ...]


def jitted_function(value: Any) -> Any:
    """The Python function under `triton.jit`; None for any other value."""
    return value.fn if isinstance(value, KernelInterface) and inspect.isfunction(getattr(value, "fn", None)) else None


def tunings(launch: Launch) -> list[Tuning]:
    """The grid under each config; one without settings if nothing is tuned. Only for after the launch."""
    found = []
    for config in launch.tuner.configs if launch.tuner and callable(launch.grid) else ():
        with suppress(Exception):  # the user's functions need not work under a config that is pruned
            found.append(Tuning(dict(config.kwargs), replace(launch, config=config).sizes()))
    return found or [Tuning({}, launch.sizes())]
