"""Runs the code under test on fresh tensors, as often as the checks need."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch

from specrun.backends.protocol import Backend, Depth, Launches, Parameter
from specrun.compare.memory import changed_input, stray_write
from specrun.conditions.rules import first_applying
from specrun.engine import outputs
from specrun.engine.run import Change, Run
from specrun.model.case import Case, Role
from specrun.model.signals import Caught, EnoughLaunches, Unsupported
from specrun.model.target import Mode
from specrun.subjects.context import Context
from specrun.subjects.device import device_fault, seed_torch, snapshot
from specrun.subjects.spec.binding import bind, bind_parameters
from specrun.subjects.spec.call import Call
from specrun.subjects.spec.declared import Declared, declare_tensors
from specrun.subjects.spec.forms import values_may_shape_the_kernel
from specrun.subjects.spec.gradients import Leaves
from specrun.subjects.spec.module import CaseModule
from specrun.subjects.spec.scope import Lazy, Names, Scope
from specrun.tensors.convert import bits_of
from specrun.tensors.fills import poison_bits
from specrun.tensors.guarded import HOST_ELEMENTS, Guarded
from specrun.tensors.layouts import geometry
from specrun.tensors.memory import Memory
from specrun.tensors.values import Generators, fitted
from specrun.util.python import free_names


class SpecSubject:
    def __init__(self, case: Case, context: Context, module: CaseModule, backend: Backend, depth: Depth) -> None:
        self.case, self.context, self.module, self.backend, self.depth = case, context, module, backend, depth
        self.seed = case.seed_under(context.seed)
        self.scope = Scope(case, module, context.target)
        # A type check follows a run on the real values. Where an exception is expected, there may have been none.
        self._needs_values = (
            depth is not Depth.TYPE_CHECK
            or first_applying(case.raises, case, context.target) is not None
            or values_may_shape_the_kernel(case, module.kernel)
        )
        self.tensors = self.drawn_with(self.seed)
        self.launches: list[Launches] = []

    def drawn_with(self, seed: int) -> dict[str, Declared]:
        return declare_tensors(self.scope, partial(self._draw, seed))

    def _draw(self, seed: int, tensor: Declared, names: Names) -> torch.Tensor:
        spec, shape = tensor.spec, tensor.geometry.shape
        too_slow_for_a_hint = self.depth is Depth.COMPILE_AHEAD and tensor.geometry.count > HOST_ELEMENTS
        if spec.role is Role.OUT or too_slow_for_a_hint or not self._needs_values:
            return torch.zeros((), dtype=tensor.dtype, device="cpu").expand(shape)
        generators = Generators(spec.name, shape, tensor.dtype, seed)
        if spec.values is None:
            return fitted(generators.typical(), shape, tensor.dtype)
        # The names of the generators give way to the spec's own; values are made on the host.
        own = {name: value for name, value in generators.names().items() if name not in self.scope.axes}
        copies = Lazy(names, lambda name: outputs.map_tensors(torch.clone, names[name]))
        layers = (copies, own, {"device": torch.device("cpu")})
        into = partial(fitted, shape=shape, dtype=tensor.dtype)
        return self.scope.evaluate(f"tensors.{spec.name}.values", spec.values, *layers, into=into)

    def run(self, change: Change, limit: int | None = None) -> Run:
        memory, leaves = Memory(change.filling), Leaves()
        blocks = {name: self._place(tensor, memory, change) for name, tensor in self.tensors.items()}
        live = {name: self._live(self.tensors[name], block, leaves) for name, block in blocks.items()}
        launches = Launches(self.context.runs_on, self.depth, memory, change.config, limit, self.context.lock_file)
        launches.announce = lambda config: self.context.announce(config or change.config or "")
        launches.locate, launches.work_folder = self.module.locate, self.context.work_folder
        self.launches.append(launches)
        run = Run(change, launches)
        seed_torch(self.seed, self.context)
        args = self.scope.arguments(live)
        self._remember(args, memory, run)
        binding = None if self.case.call else bind(self.scope, self.backend, args, live)
        with self._observed(run):
            if binding:
                run.bound = {*binding.arguments, *binding.options}
                launches.bind = partial(self._bind_late, run, args, live)
                self.backend.launch(self.module.kernel, binding.arguments, binding.grid, binding.options, launches)
            else:
                Call(self.scope, self.backend, self.tensors, self.seed, run).run(
                    live, args, leaves, self.context.device
                )
        if run.error is None and self.depth is Depth.RUN:
            self._inspect(blocks, memory, leaves, run)
        launches.memory, launches.bind = None, Launches.bind  # or the tensors would outlive the run
        return run

    def _bind_late(self, run: Run, args: Names, live: Names, parameters: list[Parameter]) -> dict[str, Any]:
        arguments = bind_parameters(self.scope, parameters, args, live)
        run.bound.update(arguments)
        return arguments

    def rerun(self, change: Change, limit: int | None = None) -> Run:
        """What it prints would only repeat the first run's, so it is left out of the report."""
        mark = self.context.capture.mark()
        run = self.run(change, limit)
        if run.error is None:
            self.context.capture.forget_since(mark)
        return run

    def _place(self, tensor: Declared, memory: Memory, change: Change) -> Guarded:
        layout = geometry(tensor.geometry.shape, "contiguous") if change.contiguous else tensor.geometry
        values = None if tensor.spec.role is Role.OUT else tensor.content
        try:
            return memory.place(tensor.spec.name, tensor.dtype, layout, self.context.device, values)
        except RuntimeError as error:
            if not layout.far_pitch:
                raise
            size = layout.span * tensor.dtype.itemsize / 2**30
            raise Unsupported(
                f"the layout far needs {size:.0f} GiB for {tensor.spec.name}, and memory is short"
            ) from error

    def _live(self, tensor: Declared, block: Guarded, leaves: Leaves) -> torch.Tensor:
        if not tensor.grad:
            return block.tensor
        return leaves.track(block.name, block.tensor, may_change=tensor.spec.role is not Role.IN)

    def _remember(self, args: Names, memory: Memory, run: Run) -> None:
        for argument in self.case.args:
            from_tensors = free_names(argument.value.text) & (self.tensors.keys() | run.views)
            for name in argument.names:
                held = outputs.tensors_in(name, args[name]).values()
                if from_tensors and any(tensor.requires_grad or memory.block_of(tensor) for tensor in held):
                    run.views.add(name)
                else:
                    run.args[name] = outputs.map_tensors(lambda tensor: tensor.detach().clone(), args[name])

    @contextmanager
    def _observed(self, run: Run) -> Iterator[None]:
        """Whatever the code under test raises is the trial's result; so is a fault that shows only on waiting."""
        mark = self.context.capture.mark()
        run.launches.announce("")
        try:
            with self.backend.watch(run.launches):
                yield
        except EnoughLaunches:
            pass
        except (Exception, SystemExit, Caught, Unsupported) as error:
            run.error = error
            self.context.keep_error(error)
        if self.context.runs_on.mode is Mode.GPU and (fault := device_fault()):
            run.error = fault
        run.printed = self.context.capture.since(mark)

    def _inspect(self, blocks: dict[str, Guarded], memory: Memory, leaves: Leaves, run: Run) -> None:
        for block in memory.blocks:
            values, damage = block.inspect()
            run.guarded[block.name] = run.guarded.get(block.name, False) or block.poison is not None
            if damage:
                run.findings.append(stray_write(block.name, block.geometry, damage))
            if blocks.get(block.name) is block:
                run.after.setdefault(block.name, values)
        for name, tensor in self.tensors.items():
            if tensor.spec.role is Role.IN and (finding := changed_input(name, run.after[name], tensor.content)):
                run.findings.append(finding)
        run.gradients = {name: outputs.map_tensors(snapshot, grad) for name, grad in leaves.gradients().items()}
        for path, produced in run.produced.items() if any(run.guarded.values()) else ():
            if (path not in self.tensors or self.tensors[path].spec.role is Role.OUT) and not produced.is_complex():
                poisoned = bits_of(produced) == poison_bits(produced.dtype, run.change.filling.poison)
                if poisoned.any():
                    run.poisoned[path] = poisoned
