"""Sees which Triton kernels a run launches, and with what kinds of tensor."""

import inspect
import itertools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

import torch

from specrun.backends.launch import Launch, observing
from specrun.model.notes import Advice
from specrun.model.outcome import Finding, Kind
from specrun.model.signals import Caught, Unsupported
from specrun.tensors import nested
from specrun.tensors.living import address_of


class Launched(NamedTuple):
    function: Callable[..., Any]  # the kernel without its decorators
    dtypes: frozenset[tuple[str, torch.dtype]]  # each parameter that holds tensors, with each of their dtypes
    integers: frozenset[int]  # among its arguments


class FailedLaunch(NamedTuple):
    kernel: str
    error: Exception
    addresses: frozenset[int]  # of its tensors' memory
    sizes: frozenset[int]  # of its tensors, in elements


def noting_failures(failed: list[FailedLaunch], is_tuning: Callable[[], object]) -> AbstractContextManager[object]:
    """A launch that raised stays in the list until another is given one of its tensors, and so takes its work over."""

    @contextmanager
    def noted(launch: Launch) -> Iterator[None]:
        failed[:] = [each for each in failed if not each.addresses & _addresses(launch)]
        try:
            yield
        except Exception as error:
            if not is_tuning():  # a tuner passes over the configs that do not fit
                sizes = frozenset(tensor.numel() for tensor in launch.tensors)
                failed.append(FailedLaunch(launch.function.__name__, error, _addresses(launch), sizes))
            raise

    return observing(noted)


def note_torchs_work(failed: list[FailedLaunch], operands: list[torch.Tensor]) -> None:
    """Once torch computes with the floats of a launch that raised, no later launch excuses that one."""
    addresses = {address_of(each) for each in operands if each.is_floating_point()}
    failed[:] = [each._replace(addresses=frozenset()) if each.addresses & addresses else each for each in failed]


def _addresses(launch: Launch) -> frozenset[int]:
    return frozenset(filter(None, map(address_of, launch.tensors)))  # all empty tensors have the address 0


def noting(
    seen: set[Launched], most: int | None = None, device: torch.device | None = None
) -> AbstractContextManager[object]:
    """More than `most` launches end the run. So does a launch on another GPU than `device`, before it can fault."""
    count = itertools.count(1)

    def note(launch: Launch) -> None:
        if most is not None and next(count) > most:
            raise Unsupported("the call went on launching kernels", "endless-launches")
        tensors = [(name, tensor) for name, value in launch.arguments.items() for tensor in nested.tensors_in(value)]
        dtypes = frozenset((name, tensor.dtype) for name, tensor in tensors)
        integers = frozenset(value for value in launch.arguments.values() if type(value) is int)
        seen.add(Launched(launch.function, dtypes, integers))
        if device:
            _require_current(launch.function.__name__, device, {tensor.device for _, tensor in tensors})

    return observing(note)


@contextmanager
def recording() -> Iterator[set[str]]:
    """Gives the forms of the launches, by which a reference is told from the code under test."""
    forms: set[str] = set()

    def note(launch: Launch) -> None:
        """Dtypes are left out, since a reference gets wider ones."""
        arguments = (*launch.args, *launch.kwargs.values())
        shapes = [each if isinstance(each, int | float | str) else getattr(each, "shape", None) for each in arguments]
        forms.add(f"{launch.function.__qualname__}{shapes}")

    with observing(note):
        yield forms


def plain_function(kernel: Any) -> Any:
    """None for what is no kernel."""
    from triton import KernelInterface  # not before the process has chosen between interpreter and compiler

    if not isinstance(kernel, KernelInterface):
        return None
    inner = getattr(kernel, "fn", None)
    return inner if inspect.isfunction(inner) else plain_function(inner)


def _require_current(kernel: str, device: torch.device, devices: set[torch.device]) -> None:
    if device not in devices:
        return
    if len({each for each in devices if each.type == "cuda"}) > 1:
        raise Unsupported("the call has tensors of its own on the first GPU")
    if (current := torch.cuda.current_device()) != device.index:
        message = f"{kernel} is launched on cuda:{current}, but its tensors lie on {device}"
        raise Caught(
            Finding(
                Kind.FAULT,
                message,
                hints=(Advice("select-device", "launch it within `with torch.cuda.device(x.device):`"),),
            )
        )
