"""Runs a case's kernel or call on fresh tensors, and gathers what it left behind."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from specrun.backends import launch_log
from specrun.backends.launched import noting
from specrun.backends.protocol import Backend, Depth, Launches, Parameter
from specrun.conditions.rules import first_applying
from specrun.engine import outputs
from specrun.engine.run import Overwritten, Run, cotangent_name
from specrun.model.case import Case, Role, TensorSpec
from specrun.model.change import Change
from specrun.model.checks import Level
from specrun.model.signals import Caught, DeviceFault, EnoughLaunches, Unsupported
from specrun.model.target import Mode
from specrun.subjects.context import Context
from specrun.subjects.device import device_fault, seed_torch, snapshot
from specrun.subjects.spec.args import Args
from specrun.subjects.spec.binding import bind, bind_parameters
from specrun.subjects.spec.call import Call
from specrun.subjects.spec.declared import declare_tensors
from specrun.subjects.spec.forms import values_may_shape_the_kernel
from specrun.subjects.spec.gradients import Leaves
from specrun.subjects.spec.handover import Handover, spoilt
from specrun.subjects.spec.masks import blank_the_rest, find_masks
from specrun.subjects.spec.module import CaseModule
from specrun.subjects.spec.origins import Origins
from specrun.subjects.spec.room import require_room
from specrun.subjects.spec.scope import Names, Scope
from specrun.subjects.spec.stated import values_in_shape
from specrun.tensors.convert import bits_of
from specrun.tensors.fills import poison_bits
from specrun.tensors.guarded import HOST_ELEMENTS, Guarded
from specrun.tensors.layouts import geometry
from specrun.tensors.memory import Memory
from specrun.tensors.operand import Operand
from specrun.tensors.probed import stored_part
from specrun.tensors.values import Generators, fitted


class Launcher:
    def __init__(
        self, case: Case, context: Context, module: CaseModule, backend: Backend, depth: Depth, waived: frozenset[str]
    ) -> None:
        self.case, self.context, self.module, self.backend, self.depth = case, context, module, backend, depth
        self.device = context.device
        self.seed = case.seed_under(context.settings.seed)
        self.scope = Scope(case, module, context.target)
        self.most_launches: int | None = None  # in a probe's run
        self.reference_device: torch.device | None = None  # where the reference first worked
        self.origins: Origins | None = None  # of a run that is followed
        self._waived = waived
        self._cotangents: dict[tuple[object, ...], torch.Tensor] = {}
        self._should_raise = first_applying(case.raises, case, context.target) is not None
        # A type check follows a run on the real values. Where an exception is expected, there may have been none.
        self._needs_values = (
            depth is not Depth.TYPE_CHECK or self._should_raise or values_may_shape_the_kernel(case, module.kernel)
        )
        self.tensors = self.drawn_with(self.seed)

    def drawn_with(self, seed: int) -> dict[str, Operand]:
        return declare_tensors(self.scope, partial(self.draw, seed))

    def draw(self, seed: int, spec: TensorSpec, tensor: Operand, names: Names) -> torch.Tensor:
        require_room(tensor, spec.at, on_gpu=self.context.runs_on.mode is Mode.GPU)
        if self.context.threads and tensor.geometry.count > HOST_ELEMENTS:
            torch.set_num_threads(self.context.threads)  # until the case ends
        if isinstance(tensor.content, torch.Tensor):  # its values were needed to tell its shape
            return stored_part(tensor.content, tensor.geometry).expand(tensor.geometry.shape)
        shape, stored = tensor.geometry.shape, tensor.geometry.stored
        if stored.shape != shape:  # along a stride of 0, one element stands for all
            return self.draw(seed, spec, replace(tensor, geometry=stored), names).expand(shape)
        too_slow_for_a_hint = self.depth is Depth.COMPILE_AHEAD and tensor.geometry.count > HOST_ELEMENTS
        if spec.role is Role.OUT or too_slow_for_a_hint or not self._needs_values:
            return torch.zeros((), dtype=tensor.dtype, device="cpu").expand(shape)
        generators = Generators(spec.name, shape, tensor.dtype, seed)
        if spec.values is None:
            return fitted(generators.typical(), shape, tensor.dtype)
        return values_in_shape(self.scope, spec, names, generators)

    def cotangent(self, name: str, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
        """Drawn once for all runs."""
        if (key := (name, shape, dtype, self.seed)) not in self._cotangents:
            self._cotangents[key] = fitted(Generators(name, shape, dtype, self.seed).normal(), shape, dtype)
        return self._cotangents[key]

    def new_launches(self, change: Change, limit: int | None) -> Launches:
        context = self.context
        return Launches(
            context.runs_on,
            self.depth,
            pinned=change.config,
            limit=limit,
            lock_file=context.lock_file,
            announce=lambda config: context.announce(replace(change, config=config or change.config)),
            locate=self.module.locate,
            work_folder=context.settings.work_folder,
            level=context.settings.level,
            waived=self._waived,
            traced=change.traced,
        )

    def run(self, change: Change, launches: Launches, handover: Handover | None = None) -> Run:
        memory, leaves, device = Memory(change.filling), Leaves(), self.device
        run, launches.memory = Run(change, self.tensors, launches), memory
        blocks = {name: self._place(tensor, memory, change, handover) for name, tensor in run.tensors.items()}
        live = {name: _live(run.tensors[name], block, leaves) for name, block in blocks.items()}
        seed_torch(self.seed, self.context)
        args = Args(self.scope, live, memory, device, run)
        binding = None if self.case.call else bind(self.scope, self.backend, args.values, live)
        returned = None
        with self._observed(run):
            if binding:
                run.bound = {*binding.arguments, *binding.options}
                launches.bind = partial(self._bind_late, run, args.values, live)
                with launch_log.recording() as run.launched:
                    self.backend.launch(self.module.kernel, binding.arguments, binding.grid, binding.options, launches)
            else:
                returned = Call(self, run).run(live, args.values, leaves, device)
        can_be_read = not run.error or (self._should_raise and not isinstance(run.error, DeviceFault))
        if self.depth is Depth.RUN and can_be_read:
            _inspect(blocks, memory, leaves, run)
            run.arg_tensors = list(args.tensors(returned))
            if not run.error:
                find_masks(self, run, live, returned)
                blank_the_rest(run)
        if handover:
            handover.keep(blocks, returned, run)
        elif self.case.asserts and not change.probe:
            # An arg named like a tensor is how the kernel gets that tensor; the name still means the tensor.
            run.live, run.returned = args.values | live, returned
        launches.memory, launches.bind = None, Launches.bind  # or the tensors would outlive the run
        return run

    def foresee(self, change: Change, like: Run) -> Run:
        run, memory, leaves = (
            replace(like, change=change, tensors=self.tensors, args={}, views=set()),
            Memory(change.filling),
            Leaves(),
        )
        if self.case.args:
            live = {name: _live(each, self._place(each, memory, change), leaves) for name, each in run.tensors.items()}
            seed_torch(self.seed, self.context)
            Args(self.scope, live, memory, self.device, run)
        return run

    def _bind_late(self, run: Run, args: Names, live: Names, parameters: list[Parameter]) -> dict[str, Any]:
        arguments = bind_parameters(self.scope, parameters, args, live)
        run.bound.update(arguments)
        return arguments

    def _place(self, tensor: Operand, memory: Memory, change: Change, handover: Handover | None = None) -> Guarded:
        if handover and (block := handover.refilled(tensor, memory)):
            return block
        layout = geometry(tensor.geometry.shape, "contiguous") if change.contiguous else tensor.geometry
        values = None if tensor.role is Role.OUT else stored_part(tensor.content, layout)
        try:
            return memory.place(tensor.name, tensor.dtype, layout.stored, self.device, values)
        except RuntimeError as error:
            if not layout.far_pitch:
                raise
            size = layout.span * tensor.dtype.itemsize / 2**30
            raise Unsupported(f"the layout far needs {size:.0f} GiB for {tensor.name}, and memory is short") from error

    @contextmanager
    def _observed(self, run: Run) -> Iterator[None]:
        """Whatever the code under test raises is the run's result; so is a fault that shows only on waiting."""
        mark = self.context.capture.mark()
        run.launches.announce("")
        try:
            with self.backend.watch(run.launches), self._noting_kernels(run):
                yield
        except EnoughLaunches:
            pass
        except (Exception, SystemExit, Caught, Unsupported) as error:
            run.error = error
            self.context.keep_error(error)
        if self.context.runs_on.mode is Mode.GPU and (fault := device_fault()):
            run.error = fault
        run.printed = self.context.capture.since(mark)

    def _noting_kernels(self, run: Run) -> AbstractContextManager[object]:
        if self.depth is not Depth.RUN or self.context.settings.level is Level.BASIC:
            return nullcontext()
        if not run.change.probe:
            return noting(run.kernels)
        return noting(run.kernels, self.most_launches, self.device if run.change.probe.other_device else None)


def _live(tensor: Operand, block: Guarded, leaves: Leaves) -> torch.Tensor:
    shape = tensor.geometry.shape
    live = block.tensor if block.geometry.shape == shape else block.tensor.expand(shape)
    if not tensor.grad:
        return live
    return leaves.track(block.name, live, may_change=tensor.role is not Role.IN)


def _inspect(blocks: Mapping[str, Guarded], memory: Memory, leaves: Leaves, run: Run) -> None:
    run.inspected = True
    cotangents = {cotangent_name(path): values for path, values in run.cotangents.items()}
    for block in memory.blocks:
        values, damage = block.inspect()
        run.guarded[block.name] = run.guarded.get(block.name, False) or block.poison is not None
        if damage:
            run.overwritten.append(Overwritten(block.name, block.geometry, damage))
        if blocks.get(block.name) is block:
            # A view of rows that lie far apart would keep gigabytes alive.
            kept = values.clone() if block.geometry.far_pitch else values
            run.after.setdefault(block.name, kept.expand(run.tensors[block.name].geometry.shape))
        elif (given := cotangents.get(block.name)) is not None:
            run.spoilt += spoilt(block.name, given, values.expand(given.shape))
    copied = partial(snapshot, copy=True)  # a gradient may share its memory with a result, which asserts put back
    run.gradients = {name: outputs.map_tensors(copied, grad) for name, grad in leaves.gradients().items()}
    if not any(run.guarded.values()):
        return
    for path, produced in run.produced.items():
        if (path not in run.tensors or run.tensors[path].role is Role.OUT) and not produced.is_complex():
            poisoned = bits_of(produced) == poison_bits(produced.dtype, run.change.filling.poison)
            if poisoned.any():
                run.poisoned[path] = poisoned
