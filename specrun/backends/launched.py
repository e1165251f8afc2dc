"""Sees which Triton kernels a run launches, and with what kinds of tensor."""

import inspect
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import torch

from specrun.backends import launch_log
from specrun.model.outcome import Finding, Kind
from specrun.model.signals import Caught, Unsupported


class Launched(NamedTuple):
    function: Callable[..., Any]  # the kernel without its decorators
    dtypes: frozenset[tuple[str, torch.dtype]]  # each parameter that holds tensors, with each of their dtypes


def noting(
    seen: set[Launched], most: int | None = None, device: torch.device | None = None
) -> AbstractContextManager[object]:
    """More than `most` launches end the run. So does a launch on another GPU than `device`, before it can fault."""
    count = itertools.count(1)

    def listener(kernel: Any, args: Sequence[object], named: Mapping[str, object]) -> None:
        if most is not None and next(count) > most:
            raise Unsupported("the call went on launching kernels")
        arguments = {**dict(zip(kernel.arg_names, args, strict=False)), **named}
        tensors = [(name, tensor) for name, value in arguments.items() for tensor in _tensors(value)]
        seen.add(Launched(kernel.fn, frozenset((name, tensor.dtype) for name, tensor in tensors)))
        if device:
            _require_current(kernel.fn.__name__, device, {tensor.device for _, tensor in tensors})

    return launch_log.listening(listener)


def plain_function(kernel: Any) -> Any:
    """None for what is no kernel."""
    from triton import KernelInterface  # not before the process has chosen between interpreter and compiler

    if not isinstance(kernel, KernelInterface):
        return None
    inner = getattr(kernel, "fn", None)
    return inner if inspect.isfunction(inner) else plain_function(inner)


def _tensors(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _tensors(item)
    elif isinstance(base := getattr(value, "base", None), torch.Tensor):  # a descriptor
        yield base


def _require_current(kernel: str, device: torch.device, devices: set[torch.device]) -> None:
    if device not in devices:
        return
    if len({each for each in devices if each.type == "cuda"}) > 1:
        raise Unsupported("the call has tensors of its own on the first GPU")
    if (current := torch.cuda.current_device()) != device.index:
        message = f"{kernel} is launched on cuda:{current}, but its tensors lie on {device}"
        raise Caught(Finding(Kind.FAULT, message, hints=("launch it within `with torch.cuda.device(x.device):`",)))
