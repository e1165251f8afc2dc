"""Runs a kernel or a call on fresh tensors, and gathers what it left behind."""

import operator
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from specrun.backends.launch import observing
from specrun.backends.launched import noting, noting_failures, recording
from specrun.backends.protocol import Backend, Depth, Launches
from specrun.engine.exceptions import lacks_memory
from specrun.engine.run import Overwritten, Run, cotangent_name
from specrun.model.case import Role
from specrun.model.change import Change
from specrun.model.checks import Level
from specrun.model.signals import Caught, DeviceFault, EnoughLaunches, Unsupported
from specrun.model.target import Mode
from specrun.subjects.context import Context
from specrun.subjects.device import device_fault, seed_torch, snapshot
from specrun.subjects.executor.call import Call
from specrun.subjects.executor.definition import Definition
from specrun.subjects.executor.gradients import Leaves
from specrun.subjects.executor.handover import Handover, spoilt
from specrun.subjects.executor.masks import blank_the_rest, find_masks
from specrun.subjects.executor.origins import Origins
from specrun.tensors import nested
from specrun.tensors.coded import for_the_checks
from specrun.tensors.convert import bits_of
from specrun.tensors.dead import without_dead_slots
from specrun.tensors.fills import poison_bits
from specrun.tensors.guarded import HOST_ELEMENTS, Guarded
from specrun.tensors.layouts import geometry
from specrun.tensors.memory import Memory
from specrun.tensors.operand import Operand
from specrun.tensors.probed import drawn, stored_part
from specrun.tensors.widening import Disguised, Widened, WidenedParameters, narrow_sizes


class Executor:
    def __init__(
        self,
        definition: Definition,
        context: Context,
        backend: Backend,
        depth: Depth,
        seed: int,
        waived: frozenset[str],
    ) -> None:
        self.definition, self.context, self.backend, self.depth = definition, context, backend, depth
        self.device, self.seed = context.device, seed
        self.most_launches: int | None = None  # in a probe's run
        self.reference_device: torch.device | None = None  # where the reference first worked
        self.origins: Origins | None = None  # of a run that is followed
        self.calling: Callable[[Callable[[], Any]], Any] = operator.call  # makes a call, and its backward pass
        self.shortages: list[str] = []  # the errors for refused memory; its copies for probes share the list
        self._waived = waived
        self._cotangents: dict[tuple[object, ...], torch.Tensor] = {}
        self.tensors = self.given = for_the_checks(definition.tensors(seed))  # the second stay those of the first run

    def cotangent(self, name: str, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
        """Drawn once for all runs, also for those in wider dtypes."""
        if (key := (name, shape, self.seed)) not in self._cotangents:
            self._cotangents[key] = drawn("normal()", name, shape, dtype, self.seed, self.context.device)
        return self._cotangents[key].to(dtype)

    def new_launches(self, change: Change, limit: int | None) -> Launches:
        context = self.context
        return Launches(
            context.runs_on,
            self.depth,
            pins=change.configs,
            limit=limit,
            lock_file=context.lock_file,
            announce=lambda config: context.announce(replace(change, configs=(config,)) if config else change),
            locate=self.definition.locate,
            work_folder=context.settings.work_folder,
            level=context.settings.level,
            waived=self._waived,
            traced=change.traced,
            widening=change.widening,
            note_shortage=self.shortages.append,
        )

    def run(self, change: Change, launches: Launches, handover: Handover | None = None) -> Run:
        # Each wait for a GPU that other runners share costs a turn on it.
        is_for_one_stream = self.backend.launches_on_torchs_stream and not self.definition.is_call
        memory, leaves, device = Memory(change.filling, is_for_one_stream=is_for_one_stream), Leaves(), self.device
        run, launches.memory = Run(change, self.tensors, launches), memory
        blocks = {name: self._place(tensor, memory, change, handover) for name, tensor in run.tensors.items()}
        kept = handover.kept(leaves) if handover else {}
        live = {
            name: kept[name] if name in kept else _live(run.tensors[name], block, leaves)
            for name, block in blocks.items()
        }
        seed_torch(self.seed, self.context)
        with self.widened(run, live):
            args = self.definition.args(live, memory, device, run, kept)
        invoke, returned = self.definition.invocation(live, args, run), None
        with self._observed(run):
            if self.definition.is_call:
                with noting_failures(run.failed_launches, lambda: launches.active_config):
                    returned = Call(self, run).run(invoke, live, leaves)
            else:
                with recording() as run.launched:
                    invoke()
        # The layout `far` takes gigabytes at any size.
        if run.error and lacks_memory(run.error) and not any(block.geometry.far_pitch for block in blocks.values()):
            self.shortages.append(str(run.error))
        can_be_read = not run.error or (self.definition.should_raise and not isinstance(run.error, DeviceFault))
        if self.depth is Depth.RUN and can_be_read:
            _inspect(blocks, memory, leaves, run)
            run.arg_tensors = list(args.tensors(returned))
            if not run.error:
                find_masks(self, run, live, returned)
                blank_the_rest(run)
        if handover:
            handover.keep(blocks, args.values | live, leaves, returned, run)
        elif self.definition.needs_live_tensors and not change.probe:
            # An arg named like a tensor is how the kernel gets that tensor; the name still means the tensor.
            run.live, run.returned = args.values | live, returned
        launches.memory, launches.bind = None, Launches.bind  # or the tensors would outlive the run
        return run

    @contextmanager
    def widened(self, run: Run, live: Mapping[str, torch.Tensor]) -> Iterator[None]:
        """Surrounds the user's torch code. It does nothing in a run that keeps its rounding."""
        widening = run.change.widening
        if not widening or not widening.tensor_bits:
            yield
            return
        mode = Widened(widening.bits)
        dtypes = {each.untyped_storage().data_ptr(): self.given[name].dtype for name, each in live.items()}
        with mode.applied(), ExitStack() as modes:
            if widening.disguise:  # torch.compile may not cope with these two, and then there is a run without them
                modes.enter_context(WidenedParameters(widening.bits))
                modes.enter_context(Disguised(dtypes))
            yield
        run.launches.roundings.by_torch |= mode.still_rounds
        run.launches.roundings.narrow_tensors |= mode.narrow_tensors

    def foresee(self, change: Change, like: Run) -> Run:
        run, memory, leaves = (
            replace(like, change=change, tensors=self.tensors, args={}, views=set()),
            Memory(change.filling),
            Leaves(),
        )
        if self.definition.has_args:
            live = {name: _live(each, self._place(each, memory, change), leaves) for name, each in run.tensors.items()}
            seed_torch(self.seed, self.context)
            self.definition.args(live, memory, self.device, run, {})
        return run

    def _place(self, tensor: Operand, memory: Memory, change: Change, handover: Handover | None = None) -> Guarded:
        if handover and (block := handover.refilled(tensor, memory)):
            return block
        layout = geometry(tensor.geometry.shape, "contiguous") if change.contiguous else tensor.geometry
        values = None if tensor.role is Role.OUT else stored_part(tensor.content, layout)
        if tensor.name in change.filling.revived:
            values = without_dead_slots(tensor)
        try:
            block = memory.place(tensor.name, tensor.dtype, layout.stored, self.device, values)
        except RuntimeError as error:
            if not layout.far_pitch:
                raise
            size = layout.span * tensor.dtype.itemsize / 2**30
            raise Unsupported(
                f"the layout far needs {size:.0f} GiB for {tensor.name}, and memory is short", "no-memory"
            ) from error
        block.may_be_an_input = tensor.role is Role.IN
        return block

    @contextmanager
    def _observed(self, run: Run) -> Iterator[None]:
        """Whatever the code under test raises is the run's result; so is a fault that shows only on waiting."""
        mark = self.context.capture.mark()
        run.launches.announce("")
        try:
            with self.backend.watch(run.launches), self._noting_kernels(run), _noting_narrow_tensors(run):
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


def _noting_narrow_tensors(run: Run) -> AbstractContextManager[object]:
    if not run.change.widening or not run.change.widening.tensor_bits:
        return nullcontext()
    return observing(lambda launch: run.launches.roundings.narrow_tensors.update(narrow_sizes(launch.tensors)))


def _live(tensor: Operand, block: Guarded, leaves: Leaves) -> torch.Tensor:
    shape = tensor.geometry.shape
    live: torch.Tensor = tensor.in_own_dtype(block.tensor)
    if block.geometry.shape != shape:
        live = live.expand(shape)
    if not tensor.grad:
        return live
    return leaves.track(block.name, live, may_change=tensor.role is not Role.IN)


def _to_keep(values: torch.Tensor, tensor: Operand) -> torch.Tensor:
    """What a tensor holds after the run. A view would keep its whole buffer alive, which may be gigabytes."""
    content: torch.Tensor = tensor.content
    is_a_large_input = tensor.role is Role.IN and content.numel() > HOST_ELEMENTS and content.device == values.device
    if is_a_large_input and torch.equal(bits_of(values).expand(content.shape), bits_of(content)):
        return content
    return (values.clone() if tensor.geometry.far_pitch else values).expand(tensor.geometry.shape)


def _inspect(blocks: Mapping[str, Guarded], memory: Memory, leaves: Leaves, run: Run) -> None:
    run.inspected = True
    cotangents = {cotangent_name(path): values for path, values in run.cotangents.items()}
    for block in memory.blocks:
        values, damage = block.inspect()
        run.guarded[block.name] = run.guarded.get(block.name, False) or block.poison is not None
        if damage:
            run.overwritten.append(Overwritten(block.name, block.geometry, damage))
        if blocks.get(block.name) is block:
            run.after.setdefault(block.name, _to_keep(values, run.tensors[block.name]))
        elif (given := cotangents.get(block.name)) is not None:
            run.spoilt += spoilt(block.name, given, values.expand(given.shape))
    copied = partial(snapshot, copy=True)  # a gradient may share its memory with a result, which asserts put back
    run.gradients = {name: nested.map_tensors(copied, grad) for name, grad in leaves.gradients().items()}
    if not any(run.guarded.values()):
        return
    for path, produced in run.produced.items():
        if (path not in run.tensors or run.tensors[path].role is Role.OUT) and not produced.is_complex():
            poisoned = bits_of(produced) == poison_bits(produced.dtype, run.change.filling.poison)
            if poisoned.any():
                run.poisoned[path] = poisoned
