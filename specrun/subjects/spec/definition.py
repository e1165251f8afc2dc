"""A case's keys, as the callables that the executor takes."""

import copy
import traceback
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import torch

from specrun.backends.protocol import Backend, Depth, Parameter
from specrun.conditions.rules import first_applying
from specrun.engine.exceptions import is_out_of_memory
from specrun.engine.run import Run
from specrun.model.case import Case, Expression, Part, Role, TensorSpec, is_within
from specrun.model.change import Probe
from specrun.model.location import Location
from specrun.model.signals import SpecError
from specrun.subjects.context import Context
from specrun.subjects.executor.copies import Copies, Unwritten
from specrun.subjects.executor.definition import Args, Choice, Definition
from specrun.subjects.executor.room import Room
from specrun.subjects.spec.args import SpecArgs
from specrun.subjects.spec.binding import bind, bind_parameters
from specrun.subjects.spec.declared import declare_tensors, values_may_shape_the_kernel
from specrun.subjects.spec.freedom import reached_by
from specrun.subjects.spec.names import layers
from specrun.subjects.spec.scope import Scope
from specrun.subjects.spec.stated import as_mask, live_elements, values_in_shape
from specrun.tensors import nested
from specrun.tensors.coded import as_bytes
from specrun.tensors.convert import as_tensor, moved
from specrun.tensors.dead import with_dead_slots
from specrun.tensors.guarded import HOST, HOST_ELEMENTS, home_of
from specrun.tensors.memory import Memory
from specrun.tensors.operand import Operand
from specrun.tensors.probed import drawn, stored_part
from specrun.tensors.widening import wide_dtype
from specrun.util.python import Names, free_names
from specrun.util.tracebacks import EXPRESSION_FILE, spec_error


class SpecDefinition(Definition):
    def __init__(self, scope: Scope, context: Context, backend: Backend, depth: Depth) -> None:
        self.scope, self._context, self._backend, self._depth = scope, context, backend, depth
        case = scope.case
        self.at, self.is_call = case.at, case.call is not None
        self.outputs, self.masked = tuple(case.expect), tuple(case.masks)
        self.upcast, self.guard_allocations = case.upcast, case.guard_allocations
        self.should_raise = first_applying(case.raises, case, context.target) is not None
        self.has_args, self.needs_live_tensors = bool(case.args), bool(case.asserts)
        self.cotangent_layout = str(case.axes.get("layout", "contiguous"))
        self._makes_values_on: torch.device | None = None  # where that first worked
        # A type check follows a run on the real values. Where an exception is expected, there may have been none.
        self._needs_values = (
            depth is not Depth.TYPE_CHECK or self.should_raise or values_may_shape_the_kernel(case, scope.module.kernel)
        )

    def tensors(self, seed: int, choice: Choice = lambda tensor: None) -> dict[str, Operand]:
        device = self._context.device
        if self._makes_values_on is None and device != HOST:
            random_state = torch.get_rng_state()
            try:
                tensors = self._made_on(device, seed, choice)
            except SpecError as error:  # an expression may mix a large tensor with one on the host, or with NumPy
                if is_out_of_memory(error):  # the host would take minutes over it
                    raise
                torch.set_rng_state(random_state)
                self._makes_values_on = HOST
            else:
                self._makes_values_on = device
                return tensors
        made = self._made_on(self._makes_values_on or device, seed, choice)
        return {name: each.on(home_of(each.geometry.shape, device)) for name, each in made.items()}

    def _made_on(self, device: torch.device, seed: int, choice: Choice) -> dict[str, Operand]:
        """`device` is for the large ones."""
        dead: dict[str, torch.Tensor] = {}
        room = Room(self._context, is_upcast=self.upcast and bool(self.outputs))

        def content_of(spec: TensorSpec, tensor: Operand, names: Names) -> torch.Tensor:
            room.take(tensor, f"tensors.{spec.name}", spec.at)
            home, chosen = home_of(tensor.geometry.shape, device), choice(tensor)
            content = moved(self._draw(seed, spec, tensor, names, home) if chosen is None else chosen, home)
            # Along a stride of 0, one element stands for live ones and dead ones.
            if spec.live is None or self._depth is not Depth.RUN or tensor.geometry.stored != tensor.geometry:
                return content
            dead[spec.name] = ~live_elements(self.scope, spec, names, tensor, seed, home)
            return with_dead_slots(content, dead[spec.name])

        declared = declare_tensors(self.scope, content_of)
        return declared | {name: replace(declared[name], dead=mask) for name, mask in dead.items()}

    def _draw(self, seed: int, spec: TensorSpec, tensor: Operand, names: Names, home: torch.device) -> torch.Tensor:
        if self._context.threads and tensor.geometry.count > HOST_ELEMENTS:
            torch.set_num_threads(self._context.threads)  # until the case ends
        if isinstance(tensor.content, torch.Tensor):  # its values were needed to tell its shape
            return stored_part(tensor.content, tensor.geometry).expand(tensor.geometry.shape)
        shape, stored = tensor.geometry.shape, tensor.geometry.stored
        if stored.shape != shape:  # along a stride of 0, one element stands for all
            return self._draw(seed, spec, replace(tensor, geometry=stored), names, home).expand(shape)
        too_slow_for_a_hint = self._depth is Depth.COMPILE_AHEAD and tensor.geometry.count > HOST_ELEMENTS
        if spec.role is Role.OUT or too_slow_for_a_hint or not self._needs_values:
            return torch.zeros((), dtype=tensor.dtype, device="cpu").expand(shape)
        if spec.values is None:
            return drawn("typical()", spec.name, shape, tensor.dtype, seed, home)
        return values_in_shape(self.scope, spec, names, tensor, seed, home)

    def under(self, probe: Probe, usual: Mapping[str, Operand], device: torch.device) -> Self:
        changed, scope = copy.copy(self), self.scope
        if probe.widening:
            changed.scope = Scope(
                _widened(scope.case, usual, probe.widening.tensor_bits), scope.module, self._context.target
            )
        if probe.other_device:
            changed.scope = Scope(changed.scope.case, scope.module, self._context.target, device=device)
        return changed

    def drawn_anew(self, probe: Probe) -> Collection[str]:
        case, chosen = self.scope.case, dict(probe.values).keys()
        is_redrawn = probe.widening and probe.widening.redrawn
        return [
            spec.name
            for spec in case.tensors
            if (is_redrawn and spec.values) or reached_by(case, [spec.values, spec.live]) & chosen
        ]

    def args(self, live: Names, memory: Memory, device: torch.device, run: Run, kept: Names) -> Args:
        return SpecArgs(self.scope, live, memory, device, run, kept)

    def invocation(self, live: Names, args: Args, run: Run) -> Callable[[], Any]:
        if call := self.scope.case.call:
            read = free_names(call.text)
            values = {name: value for name, value in {**live, **args.values}.items() if name in read}
            return partial(self._backend.call, partial(self._evaluate, call), values, run.launches)
        binding, kernel = bind(self.scope, self._backend, args.values, live), self.scope.module.kernel
        run.bound = {*binding.arguments, *binding.options}
        run.launches.bind = partial(self._bind_late, run, args.values, live)
        arguments = nested.map_tensors(as_bytes, binding.arguments)
        return partial(self._backend.launch, kernel, arguments, binding.grid, binding.options, run.launches)

    def _evaluate(self, call: Expression, values: Names) -> Any:
        try:
            return self.scope.evaluate_as_is(call, values, self.scope.module.supplied)
        except (NameError, AttributeError) as error:
            if traceback.extract_tb(error.__traceback__)[-1].filename != EXPRESSION_FILE:
                raise
            raise spec_error("call", error, call.at, self.locate) from error

    def _bind_late(self, run: Run, args: Names, live: Names, parameters: list[Parameter]) -> dict[str, Any]:
        arguments = bind_parameters(self.scope, parameters, args, live)
        run.bound.update(arguments)
        return {name: nested.map_tensors(as_bytes, value) for name, value in arguments.items()}

    def expected(self, copies: Copies) -> dict[str, Any]:
        names, expect = layers(self.scope, copies, copies.before), self.scope.case.expect
        found: dict[str, Any] = {}
        wholes: dict[Expression, Any] = {}  # evaluated once for all their parts
        for key, each in expect.items():
            if not isinstance(each, Part):
                found[key] = self.scope.evaluate(f"expect.{key}", each, *names, into=_readable)
                continue
            if each.whole not in wholes:
                into = partial(_unpacked, each.count)
                wholes[each.whole] = self.scope.evaluate(f"expect.{key}", each.whole, *names, into=into)
            found[key] = wholes[each.whole][each.index]
        return found

    def mask(self, output: str, copies: Copies, shape: torch.Size) -> torch.Tensor:
        names, expression = layers(self.scope, copies, copies.before), self.scope.case.masks[output]
        return self.scope.evaluate(f"tensors.{output}.mask", expression, *names, into=partial(as_mask, shape))

    def reference_at(self, output: str) -> Location:
        return next((each.at for key, each in self.scope.case.expect.items() if is_within(output, key)), self.at)

    def locate(self, file: str, line: int) -> Location:
        return self.scope.module.locate(file, line)


def _widened(case: Case, usual: Mapping[str, Operand], bits: int) -> Case:
    """The axes keep their dtypes, so that `finfo(dtype)` means the same."""
    dtypes = (
        Expression(str(usual[spec.name].coded or wide_dtype(usual[spec.name].dtype, bits)), spec.at)
        for spec in case.tensors
    )
    return replace(
        case, tensors=tuple(replace(spec, dtype=each) for spec, each in zip(case.tensors, dtypes, strict=True))
    )


def _unpacked(count: int, value: Any) -> tuple[Any, ...]:
    parts = tuple(value)
    if len(parts) != count:
        raise ValueError(f"{len(parts)} values for {count} outputs")
    return tuple(map(_readable, parts))


def _readable(value: Any) -> Any:
    """Checks that every leaf is data: a tensor, numbers, text or None."""
    for _, leaf in nested.leaves("", value):
        if isinstance(leaf, Unwritten):
            leaf.clone()
        if not isinstance(leaf, torch.Tensor | int | float | str | None):
            as_tensor(leaf)
    return value
