"""The copies of a run's tensors that a reference sees, and the device on which it is evaluated."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import torch

from specrun.engine.check import RefusedOnTheDevice
from specrun.engine.exceptions import is_out_of_memory, lacks_memory
from specrun.engine.reference import Variation
from specrun.engine.run import Run
from specrun.model.case import Role
from specrun.model.notes import Advice
from specrun.model.signals import SpecError
from specrun.subjects.device import device_fault, seed_torch
from specrun.tensors import nested
from specrun.tensors.coded import as_bytes
from specrun.tensors.convert import is_coded, widened
from specrun.tensors.dead import without_dead_slots
from specrun.tensors.guarded import HOST_ELEMENTS
from specrun.util.python import Lazy, Names

if TYPE_CHECKING:
    from specrun.subjects.executor.executor import Executor

T = TypeVar("T")
_READS_NO_VALUES = {"__get__", "size", "dim", "numel", "stride", "element_size", "__len__", "is_floating_point"}


class Unwritten(torch.Tensor):
    """An `out` tensor before the run: it has a shape and a dtype, but no values to read."""

    label: str

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        with torch._C.DisableTorchFunctionSubclass():
            makes_new = name.endswith("_like") or name.startswith("new_")
            takes_only_form = (name.endswith("_as") or name == "to") and not isinstance(args[0], cls)
            if makes_new or takes_only_form:
                return func(*args, **(kwargs or {}))
            if name in _READS_NO_VALUES and not isinstance(value := func(*args, **(kwargs or {})), torch.Tensor):
                return value
        label = next(each.label for each in nested.tensors_in((args, kwargs)) if isinstance(each, cls))
        raise ValueError(
            f"'{label}' is an output and has no values before the run; "
            f"give it `role: inout`, or read what it became as after.{label}"
        )


class Copies:
    """Whoever asks gets copies of their own, on one device, widened or not."""

    def __init__(
        self,
        run: Run,
        device: torch.device,
        *,
        upcast: bool,
        perturb: Callable[[str, torch.Tensor], torch.Tensor] = lambda name, tensor: tensor,
        variation: Variation | None = None,
        replaced: Names | None = None,
    ) -> None:
        self.run, self.device = run, device
        self._upcast, self._perturb, self._variation = upcast, perturb, variation
        self._replaced = replaced or {}
        self.leaves = {
            name: self.copy(without_dead_slots(tensor), name).requires_grad_()
            for name, tensor in run.tensors.items()
            if tensor.grad
        }

    # As attributes these two would make a cycle, which keeps large leaves alive until garbage is collected.
    @property
    def before(self) -> Names:
        return Lazy(self.run.tensors, self._before)

    @property
    def after(self) -> Names:
        return Lazy(self.run.after, self._after)

    def copy(self, tensor: torch.Tensor, name: str | None = None) -> torch.Tensor:
        """A named tensor is an input of the reference, and may be perturbed. A variation reaches the outputs too."""
        dtype = tensor.dtype
        if name and name in self._replaced:
            tensor = self._replaced[name]
        if is_coded(dtype):  # never widened or varied, and copied as bytes, on which torch has every operation
            return as_bytes(tensor).to(self.device, copy=True, memory_format=torch.contiguous_format).view(dtype)
        if (probe := self.run.change.probe) and probe.stale and name in dict(probe.values):
            tensor = tensor.double().nan_to_num(0).to(tensor.dtype)
        if self._upcast:
            tensor = widened(tensor.to(self.device)).contiguous()
        else:
            tensor = tensor.to(self.device, copy=True, memory_format=torch.contiguous_format)
        if not tensor.is_floating_point() or name in self._replaced:
            return tensor
        if self._variation:
            return self._variation(name or "an output", tensor)
        return self._perturb(name, tensor) if name and self._upcast else tensor

    def _before(self, name: str) -> torch.Tensor:
        tensor = self.run.tensors[name]
        if tensor.role is not Role.OUT:
            if name in self.leaves:
                return self.leaves[name].clone()
            return self.copy(tensor.in_own_dtype(without_dead_slots(tensor)), name)
        unwritten = (
            self.copy(torch.zeros((), dtype=tensor.coded or tensor.dtype))
            .expand(tensor.geometry.shape)
            .as_subclass(Unwritten)
        )
        unwritten.label = name
        return unwritten

    def _after(self, name: str) -> torch.Tensor:
        tensor = self.copy(self.run.tensors[name].in_own_dtype(self.run.after[name]))
        if (grad := self.run.gradients.get(name)) is not None:
            tensor.grad = self.copy(grad)
        return tensor


def on_either_device(executor: Executor, evaluate: Callable[[torch.device], T]) -> T:
    """Small references are quickest on the host and large ones on the GPU, but some work on only one of the two."""
    cpu, device = torch.device("cpu"), executor.context.device
    small = all(tensor.geometry.count <= HOST_ELEMENTS for tensor in executor.tensors.values())
    host_first, errors = small and not torch.is_autocast_enabled("cuda"), []  # autocast holds for one kind of device
    for chosen in dict.fromkeys((cpu, device) if host_first else (device, cpu)):
        try:
            value = _on(chosen, executor, evaluate)
        except SpecError as error:
            if is_out_of_memory(error):  # the host would take minutes over it
                add_advice_on_memory(error)
                raise
            errors.append(error)
        else:
            executor.reference_device = executor.reference_device or chosen
            return value
    raise errors[0]


def add_advice_on_memory(error: SpecError) -> None:
    """For a reference that ran out of it."""
    hint = Advice("check-smaller", "check it at a smaller size, or without upcasting it to 64 bits")
    error.finding = replace(error.finding, hints=(*error.finding.hints, hint))


def on_the_usual_device(executor: Executor, evaluate: Callable[[torch.device], T]) -> T:
    """For inputs that the reference may refuse: where the host raises an error, the GPU is spoilt by an assert."""
    if executor.reference_device is None:
        return on_either_device(executor, evaluate)
    try:
        return _on(executor.reference_device, executor, evaluate)
    finally:
        if executor.reference_device.type != "cpu" and device_fault():
            raise RefusedOnTheDevice


def _on(device: torch.device, executor: Executor, evaluate: Callable[[torch.device], T]) -> T:
    seed_torch(executor.seed, executor.context)
    try:
        with nullcontext() if device.type == "cpu" else device:
            return evaluate(device)
    except SpecError as error:  # most callers go on without this evaluation
        if lacks_memory(error):
            executor.shortages.append(str(error))
        raise
