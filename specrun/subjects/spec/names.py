"""The names that `expect`, `assert` and a tolerance's numbers see."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, TypeVar

import torch

from specrun.engine import outputs
from specrun.engine.check import RefusedOnTheDevice
from specrun.engine.reference import Variation
from specrun.engine.run import Run
from specrun.model.case import Role
from specrun.model.signals import SpecError
from specrun.subjects.device import device_fault, seed_torch
from specrun.subjects.spec.scope import Lazy, Names
from specrun.tensors.convert import widened
from specrun.tensors.guarded import HOST_ELEMENTS

if TYPE_CHECKING:
    from specrun.subjects.spec.launcher import Launcher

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
            takes_only_form = name.endswith("_as") and not isinstance(args[0], cls)
            if makes_new or takes_only_form:
                return func(*args, **(kwargs or {}))
            if name in _READS_NO_VALUES and not isinstance(value := func(*args, **(kwargs or {})), torch.Tensor):
                return value
        label = next(each.label for each in outputs.tensors_in("", (args, kwargs)).values() if isinstance(each, cls))
        raise ValueError(
            f"'{label}' is an output and has no values before the run; "
            f"give it `values`, or read what it became as after.{label}"
        )


class Moment:
    """`before` or `after`: the tensors as attributes. `after` has a call's result too."""

    def __init__(self, tensors: Names, result: Callable[[], Any] | None = None) -> None:
        self._tensors, self._result = tensors, result

    def __getattr__(self, name: str) -> Any:
        if name == "result" and name not in self._tensors and self._result:
            return self._result()
        if name not in self._tensors:
            raise AttributeError(f"there is no tensor '{name}'")
        return self._tensors[name]


class ExpressionNames:
    """Every expression gets copies of its own, on one device, widened or not."""

    def __init__(
        self,
        launcher: Launcher,
        run: Run,
        device: torch.device,
        *,
        upcast: bool,
        perturb: Callable[[str, torch.Tensor], torch.Tensor] = lambda name, tensor: tensor,
        variation: Variation | None = None,
        replaced: Names | None = None,
    ) -> None:
        self.launcher, self.run, self.device = launcher, run, device
        self._upcast, self._perturb, self._variation = upcast, perturb, variation
        self._replaced = replaced or {}
        self.leaves = {
            name: self.copy(tensor.content, name).requires_grad_()
            for name, tensor in run.tensors.items()
            if tensor.grad
        }
        self.before = Lazy(run.tensors, self._before)
        self.after = Lazy(run.after, self._after)

    def copy(self, tensor: torch.Tensor, name: str | None = None) -> torch.Tensor:
        """A named tensor is an input of the reference, and may be perturbed. A variation reaches the outputs too."""
        if name and name in self._replaced:
            tensor = self._replaced[name]
        if self._upcast:
            tensor = widened(tensor.to(self.device)).contiguous()
        else:
            tensor = tensor.to(self.device, copy=True, memory_format=torch.contiguous_format)
        if not tensor.is_floating_point() or name in self._replaced:
            return tensor
        if self._variation:
            return self._variation(name or "an output", tensor)
        return self._perturb(name, tensor) if name and self._upcast else tensor

    def layers(self, tensors: Names, **given: Any) -> tuple[Names, ...]:
        """`tensors` is what a tensor's bare name means: `before` or `after`. `given` replaces other names."""
        cotangents = self.run.cotangents
        extras: dict[str, Callable[[], Any]] = {
            "before": lambda: Moment(self.before),
            "after": lambda: Moment(self.after, extras["result"] if self.launcher.case.call else None),
            "result": lambda: outputs.map_tensors(self.copy, self.run.result),
            "stdout": lambda: self.run.printed.stdout,
            "cotangent": lambda: _one_or_all([self.copy(each, f"d {path}") for path, each in cotangents.items()]),
            "device": lambda: self.device,
        }
        scope = self.launcher.scope
        defined = {name for name in extras if name in scope.axes or (name != "device" and name in scope.module.names)}
        others = Lazy(extras.keys() - defined, lambda name: given[name] if name in given else extras[name]())
        return self._args(tensors), tensors, others

    def _args(self, tensors: Names, count: int | None = None) -> Names:
        """An arg made of the spec's tensors is made again from the copies; any other keeps its value."""
        arguments = self.launcher.case.args[:count]
        positions = {name: position for position, argument in enumerate(arguments) for name in argument.names}

        def value_of(name: str) -> Any:
            if name not in self.run.views:
                return outputs.map_tensors(lambda tensor: self.copy(tensor, name), self.run.args[name])
            earlier = self._args(tensors, positions[name])
            return self.launcher.scope.argument(arguments[positions[name]], earlier, tensors)[name]

        # An arg named like a tensor is how the kernel gets that tensor; the name still means the tensor.
        return Lazy((name for name in positions if name not in tensors), value_of)

    def _before(self, name: str) -> torch.Tensor:
        tensor = self.run.tensors[name]
        if tensor.role is not Role.OUT:
            return self.leaves[name].clone() if name in self.leaves else self.copy(tensor.content, name)
        unwritten = self.copy(torch.zeros((), dtype=tensor.dtype)).expand(tensor.geometry.shape).as_subclass(Unwritten)
        unwritten.label = name
        return unwritten

    def _after(self, name: str) -> torch.Tensor:
        tensor = self.copy(self.run.after[name])
        if (grad := self.run.gradients.get(name)) is not None:
            tensor.grad = self.copy(grad)
        return tensor


def on_either_device(launcher: Launcher, evaluate: Callable[[torch.device], T]) -> T:
    """Small references are quickest on the host and large ones on the GPU, but some work on only one of the two."""
    cpu, device = torch.device("cpu"), launcher.context.device
    small = all(tensor.geometry.count <= HOST_ELEMENTS for tensor in launcher.tensors.values())
    host_first, errors = small and not torch.is_autocast_enabled("cuda"), []  # autocast holds for one kind of device
    for chosen in dict.fromkeys((cpu, device) if host_first else (device, cpu)):
        try:
            value = _on(chosen, launcher, evaluate)
        except SpecError as error:
            errors.append(error)
        else:
            launcher.reference_device = launcher.reference_device or chosen
            return value
    raise errors[0]


def on_the_usual_device(launcher: Launcher, evaluate: Callable[[torch.device], T]) -> T:
    """For inputs that the reference may refuse: where the host raises an error, the GPU is spoilt by an assert."""
    if launcher.reference_device is None:
        return on_either_device(launcher, evaluate)
    try:
        return _on(launcher.reference_device, launcher, evaluate)
    finally:
        if launcher.reference_device.type != "cpu" and device_fault():
            raise RefusedOnTheDevice


def _on(device: torch.device, launcher: Launcher, evaluate: Callable[[torch.device], T]) -> T:
    seed_torch(launcher.seed, launcher.context)
    with nullcontext() if device.type == "cpu" else device:
        return evaluate(device)


def _one_or_all(values: list[torch.Tensor]) -> Any:
    return values[0] if len(values) == 1 else tuple(values)
