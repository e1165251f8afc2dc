"""A function, its reference and the caller's inputs, as the callables that the executor takes."""

import copy
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch

from specrun.backends.protocol import Backend
from specrun.engine.run import Run
from specrun.model.case import Role
from specrun.model.change import Probe
from specrun.subjects.context import Context
from specrun.subjects.executor.copies import Copies
from specrun.subjects.executor.definition import Args, Choice, Definition
from specrun.subjects.executor.room import Room
from specrun.subjects.function.inputs import Inputs, geometry_of, why_it_keeps_its_values
from specrun.subjects.function.job import FunctionJob
from specrun.subjects.function.keeping import OtherLeaves
from specrun.subjects.function.rehearsal import rehearse
from specrun.tensors import nested
from specrun.tensors.autograd import leaves_behind
from specrun.tensors.convert import bits_of
from specrun.tensors.guarded import HOST_ELEMENTS, home_of
from specrun.tensors.large import LargeGenerators, in_pieces
from specrun.tensors.operand import Operand
from specrun.tensors.probed import drawn, stored_part
from specrun.tensors.widening import wide_dtype
from specrun.util.python import Names
from specrun.util.tracebacks import spec_error


class FunctionDefinition(Definition):
    is_call = True

    def __init__(
        self, job: FunctionJob, backend: Backend, others: OtherLeaves, context: Context, first_seed: int
    ) -> None:
        self.job, self._backend, self._others, self._first_seed = job, backend, others, first_seed
        self.at, self.guard_allocations, self._device = job.at, job.guard_allocations, context.device
        room = Room(context, is_upcast=job.upcast)
        for name, given in job.inputs.tensors.items():
            room.take(Operand(name, Role.IN, given.dtype, geometry_of(given), grad=False), name, job.at)
        self._state = _state_of(job.reference)
        self._bits = 0  # that narrower floats are widened to
        rehearsal = rehearse(job, self._reference, self._state, context.device)
        self.upcast, self._updated = rehearsal.upcast, rehearsal.updated
        has_result = not (rehearsal.returns_none and rehearsal.updated)
        self.outputs = ["result", *rehearsal.updated] if has_result else rehearsal.updated
        self.why_kept = {  # from the probes, though the caller did not ask for that
            name: why
            for name, tensor in job.inputs.tensors.items()
            if name not in job.fixed and (why := why_it_keeps_its_values(tensor, is_a_number=name in rehearsal.numbers))
        }
        self.open = tuple(name for name in job.inputs.tensors if name not in job.fixed and name not in self.why_kept)

    def tensors(self, seed: int, choice: Choice = lambda tensor: None) -> dict[str, Operand]:
        found, anew = {}, self._drawn_anew(seed)
        for name, given in self.job.inputs.tensors.items():
            role, has_gradient = Role.INOUT if name in self._updated else Role.IN, name in self.job.differentiated
            placed = self.job.layouts.get(name) or geometry_of(given)
            tensor = Operand(name, role, wide_dtype(given.dtype, self._bits), placed, has_gradient)
            chosen = choice(tensor)
            if chosen is None and name in anew:
                chosen = anew[name].detach().to(home_of(placed.shape, self._device), tensor.dtype)
            found[name] = replace(tensor, content=self._draw(seed, tensor) if chosen is None else chosen)
        return found

    def _drawn_anew(self, seed: int) -> dict[str, torch.Tensor]:
        """All inputs or none, since one may depend on another."""
        if self.job.redraw is None or seed == self._first_seed:
            return {}
        given, drawn = self.job.inputs.tensors, Inputs(self.job.redraw(seed), [self.job.function]).tensors
        if [each.shape for each in drawn.values()] != [each.shape for each in given.values()]:
            return {}
        return dict(zip(given, drawn.values(), strict=True))

    def _draw(self, seed: int, tensor: Operand) -> torch.Tensor:
        """Another seed gives an open input other values, drawn from among the given ones, which are valid."""
        given = stored_part(self.job.inputs.tensors[tensor.name].detach(), tensor.geometry)
        home = home_of(tensor.geometry.shape, self._device)
        # The code under test gets copies, so a large tensor can stand for itself.
        values = given.to(home, tensor.dtype, copy=given.numel() <= HOST_ELEMENTS).contiguous()
        if tensor.name in self.open and seed != self._first_seed and values.numel():
            others = _resampled(bits_of(values), tensor.name, seed)
            if torch.equal(others, bits_of(values)) and values.is_floating_point():
                values = drawn("typical()", tensor.name, tuple(values.shape), tensor.dtype, seed, home).to(home)
            else:
                values = others.view(values.dtype)
        return values.expand(tensor.geometry.shape)

    def under(self, probe: Probe, usual: Mapping[str, Operand], device: torch.device) -> Self:
        changed = copy.copy(self)
        changed._bits = probe.widening.tensor_bits if probe.widening else 0
        return changed

    def invocation(self, live: Names, args: Args, run: Run) -> Callable[[], Any]:
        return partial(self._backend.call, self._call, dict(live), run.launches)

    def _call(self, live: Names) -> Any:
        tensors, device = list(live.values()), self.job.default_device
        with nullcontext() if device.type == "cpu" else device:
            result = self.job.function(*self.job.inputs.with_tensors(tensors))
        self._others.set_aside(leaves_behind(result, tensors))
        return result

    def expected(self, copies: Copies) -> dict[str, Any]:
        inputs = dict(copies.before)
        state = nested.map_tensors(lambda tensor: copies.copy(tensor, "the module's state"), self._state)
        try:
            result = self._reference(state, list(inputs.values()))
        except Exception as error:
            raise spec_error("the reference", error, self.at, self.locate) from error
        return {output: result if output == "result" else inputs[output] for output in self.outputs}

    def _reference(self, state: dict[str, torch.Tensor], tensors: list[torch.Tensor]) -> Any:
        """A module gets its parameters as it gets its inputs: copied, widened, and on their device."""
        reference, inputs = self.job.reference, self.job.inputs.with_tensors(tensors)
        if isinstance(reference, torch.nn.Module):
            result = torch.func.functional_call(reference, state, inputs)
        else:
            result = reference(*inputs)
        self._others.set_aside(leaves_behind(result, tensors))
        return result


def _resampled(values: torch.Tensor, name: str, seed: int) -> torch.Tensor:
    count = values.numel()
    if count <= HOST_ELEMENTS:
        chosen = np.random.default_rng([seed, *name.encode()]).integers(count, size=count)
        return values.take(torch.from_numpy(chosen).to(values.device)).view(values.shape)

    def piece(start: int, size: int) -> torch.Tensor:
        return values.take(LargeGenerators(name, (size,), torch.int64, seed, values.device, start).integers(0, count))

    return in_pieces(piece, tuple(values.shape))


def _state_of(reference: object) -> dict[str, torch.Tensor]:
    if not isinstance(reference, torch.nn.Module):
        return {}
    return {name: each.detach().clone() for name, each in (*reference.named_parameters(), *reference.named_buffers())}
