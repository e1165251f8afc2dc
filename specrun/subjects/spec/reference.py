"""Evaluates `expect`: the right values, the right gradients, the right dtypes, and how much rounding may matter."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import torch

from specrun.compare.tolerance import FEW_ELEMENTS
from specrun.engine import outputs
from specrun.engine.run import Run
from specrun.model.outcome import Finding
from specrun.model.signals import SpecError
from specrun.subjects.spec.call import is_gradient
from specrun.subjects.spec.declared import Declared
from specrun.subjects.spec.names import ExpressionNames, Unwritten, on_either_device
from specrun.subjects.spec.subject import SpecSubject
from specrun.tensors.convert import as_tensor
from specrun.util.tracebacks import spec_error

PROBES = 8
DRAWS = 16
STEP = 2.0**-22


class Reference:
    """`values` maps each output to its right value; a gradient is None if nothing depends on the tensor."""

    def __init__(self, subject: SpecSubject, run: Run) -> None:
        self.subject, self.run, self.case = subject, run, subject.case
        self.values = on_either_device(subject, partial(self._evaluate, upcast=self.case.upcast))

    def _evaluate(self, device: torch.device, **how: Any) -> dict[str, Any]:
        view = ExpressionNames(self.subject, self.run, device, **how)
        values = self._expected(view)
        values |= self._gradients(view, values)
        return {key: outputs.map_tensors(torch.Tensor.detach, value) for key, value in values.items()}

    def _expected(self, view: ExpressionNames) -> dict[str, Any]:
        scope, layers = self.subject.scope, view.layers(view.before)
        return {
            key: scope.evaluate(f"expect.{key}", each, *layers, into=_readable)
            for key, each in self.case.expect.items()
        }

    def _gradients(self, view: ExpressionNames, values: dict[str, Any]) -> dict[str, Any]:
        leaves = {f"{name}.grad": leaf for name, leaf in view.leaves.items() if f"{name}.grad" not in values}
        found = {path: each for key, value in values.items() for path, each in outputs.tensors_in(key, value).items()}
        roots = {
            path: found[path]
            for path, cotangent in self.run.cotangents.items()
            if path in found and found[path].requires_grad and found[path].shape == cotangent.shape
        }
        if not leaves or not roots:
            return {}
        upstream = [view.copy(self.run.cotangents[path], f"d {path}").to(root) for path, root in roots.items()]
        try:
            grads = torch.autograd.grad(list(roots.values()), list(leaves.values()), upstream, allow_unused=True)
        except Exception as error:
            raise spec_error("expect, run backward", error, self.case.at, self.subject.module.locate) from error
        return dict(zip(leaves, grads, strict=True))

    def pairs(self, run: Run, values: dict[str, Any] | None = None) -> Iterator[tuple[str, Any, Any] | Finding]:
        for key, want in (self.values if values is None else values).items():
            if not is_gradient(key, run.gradients):
                yield from outputs.pairs(key, outputs.select(key, run.result, run.after), want)
            elif (got := run.gradients[key.removesuffix(".grad")]) is not None:
                yield key, got, 0 if want is None else want

    @cached_property
    def dtypes(self) -> dict[str, torch.dtype] | None:
        """What the reference gives without upcasting; None if it cannot be evaluated so."""

        def evaluate(device: torch.device) -> dict[str, Any]:
            return self._expected(ExpressionNames(self.subject, self.run, device, upcast=False))

        try:
            values = on_either_device(self.subject, evaluate) if self.case.upcast else self.values
        except SpecError:
            return None
        return {
            path: each.dtype for key, value in values.items() for path, each in outputs.tensors_in(key, value).items()
        }

    @cached_property
    def sensitivities(self) -> dict[str, torch.Tensor]:
        """By output, the RMS change of each element for a unit relative change of the float inputs."""
        if not self.case.upcast:
            return {}
        squares: dict[str, torch.Tensor] = {}
        try:
            for probe in range(PROBES):
                # Both points are perturbed: a difference against the reference itself explodes at ties and steps.
                near, far = self._perturbed(probe, STEP), self._perturbed(probe, 2 * STEP)
                for path in near.keys() & far.keys():
                    if near[path].shape == far[path].shape:
                        slope = ((far[path] - near[path]) / STEP).nan_to_num_(0.0, 0.0, 0.0)
                        squares[path] = slope.square_().nan_to_num_(0.0, 0.0).add_(squares.get(path, 0.0))
        except SpecError:
            return {}
        found = {path: total.div_(PROBES).sqrt_() for path, total in squares.items()}
        if small := [path for path, each in found.items() if each.numel() < FEW_ELEMENTS]:
            for path, size in self._typical_sizes(small).items():
                found[path].clamp_(min=min(size, 1.0))
        return found

    def _typical_sizes(self, paths: list[str]) -> dict[str, float]:
        """The RMS that these outputs have over other draws of the inputs: one element may be near zero by chance."""
        samples: dict[str, list[torch.Tensor]] = {path: [] for path in paths}
        with suppress(SpecError):
            for draw in range(1, DRAWS + 1):
                others = self.subject.drawn_with(self.subject.seed + draw)
                for path, want in self._with_inputs(partial(_swapped, others)).items():
                    samples.get(path, []).append(want[want.isfinite()].cpu())
        return {
            path: float(torch.cat(each).square().mean().sqrt().nan_to_num(0.0))
            for path, each in samples.items()
            if each
        }

    def _perturbed(self, probe: int, step: float) -> dict[str, torch.Tensor]:
        def perturb(name: str, tensor: torch.Tensor) -> torch.Tensor:
            generator = torch.Generator(tensor.device).manual_seed(zlib.crc32(f"{name} {probe}".encode()))
            noise = torch.randn(tensor.shape, generator=generator, device=tensor.device, dtype=torch.float32)
            return tensor.addcmul_(tensor, noise, value=step)

        return self._with_inputs(perturb)

    def _with_inputs(self, perturb: Callable[[str, torch.Tensor], torch.Tensor]) -> dict[str, torch.Tensor]:
        values = on_either_device(self.subject, partial(self._evaluate, upcast=True, perturb=perturb))
        found = (pair for pair in self.pairs(self.run, values) if not isinstance(pair, Finding))
        return {path: want.double() for path, _, want in found if isinstance(want, torch.Tensor)}


def _swapped(others: dict[str, Declared], name: str, tensor: torch.Tensor) -> torch.Tensor:
    fits = name in others and others[name].content.shape == tensor.shape
    return tensor.copy_(others[name].content) if fits else tensor


def _readable(value: Any) -> Any:
    """Checks that every leaf is data: a tensor, numbers, text or None."""
    for _, leaf in outputs.leaves("", value):
        if isinstance(leaf, Unwritten):
            leaf.clone()
        if not isinstance(leaf, torch.Tensor | int | float | str | None):
            as_tensor(leaf)
    return value
