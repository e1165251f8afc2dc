"""Evaluates a reference: the right values, the right gradients, the right dtypes, and how much rounding may matter."""

import warnings
import zlib
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, nullcontext, suppress
from functools import cached_property, partial
from itertools import product
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from specrun.backends.launched import recording
from specrun.compare.default import FEW_ELEMENTS
from specrun.compare.masks import in_full
from specrun.engine.exceptions import is_out_of_memory
from specrun.engine.reference import Pair, Reference, Variation
from specrun.engine.run import Run
from specrun.model.location import Location
from specrun.model.signals import SpecError, Unsupported
from specrun.subjects.executor.copies import Copies, on_either_device, on_the_usual_device
from specrun.subjects.executor.executor import Executor
from specrun.tensors import autograd, nested
from specrun.tensors.close_calls import TURNS, CloseCalls
from specrun.tensors.conventions import Conventions, VariedAngles, VariedSelections
from specrun.tensors.convert import PIECE
from specrun.tensors.mirror import Exits, Mirror
from specrun.tensors.operand import Operand
from specrun.tensors.ties import Ties, Way
from specrun.tensors.widening import Widened
from specrun.util.tracebacks import spec_error

PROBES = 8
DRAWS = 16
STEP = 2.0**-22
ANGLES = 1 / 4  # an angle is the result of a few operations, not of a long sum


class EvaluatedReference(Reference):
    def __init__(self, executor: Executor, run: Run) -> None:
        self.executor, self.run, self.definition = executor, run, executor.definition
        self.stated, self.is_upcast = frozenset(self.definition.outputs), self.definition.upcast
        bits = run.change.widening.tensor_bits if run.change.widening else 0
        self._widened = Widened(bits) if bits else None
        self._at_close_calls: dict[float, list[dict[str, torch.Tensor]]] = {}
        self._at_ties: dict[tuple[float, bool], list[dict[str, torch.Tensor]]] = {}
        conventions, evaluated = Conventions(), on_the_usual_device if run.change.probe else on_either_device
        with recording() as self.launched, conventions if run.change.probe else nullcontext():
            in_graph = evaluated(executor, partial(self._evaluate, upcast=self.is_upcast))
        self.casts_out_of_range, self.leaves_ties_open = conventions.casts_out_of_range, conventions.leaves_ties_open
        self.looks_for_nan = conventions.looks_for_nan
        self.has_a_running_product = conventions.has_a_running_product
        self.reduces = conventions.reduces
        if self._widened:
            self.has_functions, self.casts = self._widened.has_functions, frozenset(self._widened.casts)
            self.narrow_tensors = frozenset(self._widened.narrow_tensors)
        self.differentiable = frozenset(path for path, each in _tensors(in_graph).items() if each.requires_grad)
        self.values = _detached(in_graph)

    def at(self, path: str) -> Location:
        return self.definition.reference_at(path)

    def _evaluate(self, device: torch.device, **how: Any) -> dict[str, Any]:
        view = Copies(self.run, device, **how)
        with self._widened.applied() if self._widened else nullcontext():
            values = self.definition.expected(view)
            return values | self._gradients(view, values)

    def _gradients(self, view: Copies, values: dict[str, Any]) -> dict[str, Any]:
        leaves = {f"{name}.grad": leaf for name, leaf in view.leaves.items() if f"{name}.grad" not in values}
        found, masks = _tensors(values), self.run.masks
        found |= {path: in_full(want, masks[path]) for path, want in found.items() if path in masks}
        roots = {
            path: found[path]
            for path, cotangent in self.run.cotangents.items()
            if path in found and found[path].requires_grad and found[path].shape == cotangent.shape
        }
        if not leaves or not roots:
            return {}
        upstream = [view.copy(self.run.cotangents[path], f"d {path}").to(root) for path, root in roots.items()]
        try:
            grads = autograd.grad(list(roots.values()), list(leaves.values()), upstream)
        except Exception as error:
            raise spec_error(
                "the reference, run backward", error, self.definition.at, self.definition.locate
            ) from error
        return dict(zip(leaves, grads, strict=True))

    @cached_property
    def narrow(self) -> dict[str, Any] | None:
        return self._in_own_dtypes() if self.is_upcast else self.values

    def forget_narrow(self) -> None:
        """To make room. It is evaluated again if it is asked for."""
        vars(self).pop("narrow", None)

    def narrow_and_exact(self) -> tuple[dict[str, Any], dict[str, Any]] | None:
        mirror = Mirror({tensor.dtype for tensor in self.run.tensors.values()})
        exits = Exits(mirror)
        with sdpa_kernel(SDPBackend.MATH):  # a GPU's fused attention has no float64 for the mirror
            narrow = self._in_own_dtypes(mirror, exits)
        if narrow is None or exits.lost_track:
            return None
        return narrow, nested.map_tensors(mirror.mirrored, narrow)

    def _in_own_dtypes(self, *modes: Any) -> dict[str, Any] | None:
        def evaluate(device: torch.device) -> dict[str, Any]:
            names = Copies(self.run, device, upcast=False)
            with ExitStack() as entered:
                for mode in modes:
                    entered.enter_context(mode)
                return _detached(self.definition.expected(names))

        return self._aside(evaluate, on_either_device)

    def varied(
        self, variation: Variation, *, selections_too: bool = False, replaced: Mapping[str, torch.Tensor] | None = None
    ) -> dict[str, torch.Tensor] | None:
        with VariedSelections(variation) if selections_too else nullcontext():
            return self._by_output(upcast=self.is_upcast, variation=variation, replaced=replaced)

    def at_ties(self, share: float, *, halves: bool) -> list[dict[str, torch.Tensor]]:
        if (share, halves) not in self._at_ties:
            found = self._at_ties[share, halves] = []
            for way, signed in product(Way, (share, -share)):
                ties = Ties(signed, halves=halves, way=way)
                with ties:
                    values = self._by_output(upcast=self.is_upcast)
                if values is None or not ties.met_a_rounding:
                    break
                found.append(values)
        return self._at_ties[share, halves]

    def at_close_calls(self, share: float) -> list[dict[str, torch.Tensor]]:
        if share not in self._at_close_calls:
            found = self._at_close_calls[share] = []
            for turn in range(TURNS):
                with (calls := CloseCalls(share, turn)):
                    values = self._by_output(upcast=self.is_upcast)
                if values is None or not calls.met_one:
                    break
                found.append(values)
        return self._at_close_calls[share]

    def in_own_dtypes(self) -> dict[str, torch.Tensor] | None:
        return self._by_output(upcast=False)

    def tensors_for(self, variation: Variation | None) -> dict[str, torch.Tensor]:
        """By path, and with no need of a run's outputs. Empty if the reference fails on the varied inputs."""
        if variation is None:
            return _tensors(self.values)
        values = self._aside(partial(self._evaluate, upcast=self.is_upcast, variation=variation))
        return _tensors(_detached(values or {}))

    def _by_output(self, **how: Any) -> dict[str, torch.Tensor] | None:
        values = self._aside(partial(self._evaluate, **how))
        if values is None:
            return None
        return {pair.path: pair.want for pair in self.pairs(self.run, _detached(values)) if isinstance(pair, Pair)}

    def without_slope(self, names: Collection[str], variation: Variation) -> dict[str, torch.Tensor]:
        def evaluate(device: torch.device) -> dict[str, torch.Tensor]:
            leaves: dict[str, torch.Tensor] = {}

            def tracked(name: str, tensor: torch.Tensor) -> torch.Tensor:
                if name not in names:
                    return tensor
                return leaves.setdefault(name, variation(name, tensor).requires_grad_()).clone()

            view = Copies(self.run, device, upcast=self.is_upcast and not self._is_large_and_wide(), variation=tracked)
            roots = [each for each in _tensors(self.definition.expected(view)).values() if each.requires_grad]
            with suppress(RuntimeError):
                autograd.backward(roots, [torch.rand_like(root).add_(1) for root in roots])
            return {name: leaf.grad for name, leaf in leaves.items() if leaf.grad is not None}

        slopes, flat = self._aside(evaluate) or {}, {}
        for name in names:
            content, slope = self.run.tensors[name].content, slopes.pop(name, torch.zeros(()))
            is_zero = (slope.float() if slope.itemsize == 1 else slope) == 0
            flat[name] = is_zero.to(content.device).expand(content.shape)
        return flat

    def _is_large_and_wide(self) -> bool:
        """Then its own dtypes tell a slope from none as well as float64 does, in half of the memory."""
        tensors = self.run.tensors.values()
        is_wide = all(each.dtype.itemsize >= 4 for each in tensors if each.dtype.is_floating_point)
        if not is_wide or all(each.geometry.count <= PIECE for each in tensors):
            return False
        works_so = self.narrow is not None
        self.forget_narrow()
        return works_so

    def _aside(
        self,
        evaluate: Callable[[torch.device], dict[str, Any]],
        evaluated: Callable[..., dict[str, Any]] = on_the_usual_device,
    ) -> dict[str, Any] | None:
        # The author did not ask for this evaluation, so what it warns of or prints is not theirs to see.
        mark = self.executor.context.capture.mark()
        try:
            with warnings.catch_warnings(action="ignore"):
                return evaluated(self.executor, evaluate)
        except (SpecError, Unsupported):
            return None
        finally:
            self.executor.context.capture.forget_since(mark)

    @cached_property
    def sensitivities(self) -> dict[str, torch.Tensor]:
        """By output, the RMS change of each element for a unit relative change of the float inputs."""
        if not self.is_upcast:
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
        except SpecError as error:
            if is_out_of_memory(error):  # without them the bound would be too tight
                raise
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
                others = self.definition.tensors(self.executor.seed + draw)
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
            return tensor.addcmul_(tensor, noise, value=step * (ANGLES if name == "an angle" else 1))

        with VariedAngles(perturb):
            return self._with_inputs(perturb)

    def _with_inputs(self, perturb: Callable[[str, torch.Tensor], torch.Tensor]) -> dict[str, torch.Tensor]:
        values = on_either_device(self.executor, partial(self._evaluate, upcast=True, perturb=perturb))
        pairs = self.pairs(self.run, _detached(values))
        return {pair.path: pair.want.double() for pair in pairs if isinstance(pair, Pair)}


def _tensors(values: dict[str, Any]) -> dict[str, torch.Tensor]:
    return {path: each for key, value in values.items() for path, each in nested.tensors_by_path(key, value).items()}


def _detached(values: dict[str, Any]) -> dict[str, Any]:
    return {key: nested.map_tensors(torch.Tensor.detach, value) for key, value in values.items()}


def _swapped(others: dict[str, Operand], name: str, tensor: torch.Tensor) -> torch.Tensor:
    fits = name in others and others[name].content.shape == tensor.shape
    return tensor.copy_(others[name].content) if fits else tensor
