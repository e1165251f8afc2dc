"""Runs a call, forward and backward."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

import torch

from specrun.backends.launched import note_torchs_work, recording
from specrun.backends.protocol import Depth
from specrun.compare.masks import zeros_outside
from specrun.engine import outputs
from specrun.engine.run import Run, cotangent_name
from specrun.model.case import Role
from specrun.model.location import place
from specrun.subjects.device import snapshot
from specrun.subjects.executor.gradients import Leaves
from specrun.subjects.executor.masks import find_masks, tensors_by_every_name
from specrun.subjects.executor.origins import FollowedAllocations
from specrun.subjects.replacements import replacements_in_force
from specrun.tensors import autograd, nested
from specrun.tensors.allocations import GuardedAllocations
from specrun.tensors.coded import as_bytes
from specrun.tensors.layouts import geometry
from specrun.tensors.living import address_of
from specrun.tensors.probed import stored_part
from specrun.tensors.tf32 import is_in_tf32
from specrun.util.python import Names

if TYPE_CHECKING:
    from specrun.subjects.executor.executor import Executor


class Call:
    def __init__(self, executor: "Executor", run: Run) -> None:
        assert run.launches.memory
        self._executor, self._run = executor, run
        self.definition, self.memory = executor.definition, run.launches.memory

    def run(self, invoke: Callable[[], Any], live: Names, leaves: Leaves) -> Any:
        """Returns the very objects that the call did; the run keeps their values."""
        if not self.definition.guard_allocations and not self._run.launches.compile_only:
            text = "poison and guard zones for what the call allocates: switched off"
            self._run.launches.not_checked(text, code="switched-off", check="bounds")
        if origins := self._executor.origins:
            origins.start(live, self._run, self.memory)
        widened = partial(self._executor.widened, self._run, live)
        with self._guarding(), widened(), recording() as self._run.launched, replacements_in_force():
            result = self._executor.calling(invoke)
        self._executor.context.await_device()
        if origins:
            self._run.origins = origins.of_outputs(tensors_by_every_name(self._executor, result, live))
        self._keep_storages(result)
        if autograd.leaves_behind(result, nested.tensors_in(dict(live))):
            text = "the gradients of tensors that are no inputs, such as a module's parameters"
            self._run.launches.not_checked(text, code="other-leaves", check="gradients")
        gradients = leaves.gradients()
        backward = bool(gradients) and all(grad is None for grad in gradients.values())  # else the call ran its own
        # Copied now, because a backward pass may reuse the memory of what the forward pass gave it, and the
        # reference may write to memory that is not the run's own.
        is_copied = backward or bool(self._run.storages)
        self._run.result = nested.map_tensors(lambda tensor: snapshot(tensor, copy=is_copied), result)
        if backward and (roots := self._differentiable(result, live)):
            changed = [name for name, tensor in self._run.tensors.items() if tensor.role in (Role.OUT, Role.INOUT)]
            self._run.after = {name: as_bytes(snapshot(live[name], copy=True)) for name in changed}
            find_masks(self._executor, self._run, live, result)
            cotangents = [self._cotangent(path, root) for path, root in roots.items()]
            leaves.adopt_aliases(roots.values())
            with self._guarding(), widened(), replacements_in_force():
                self._executor.calling(partial(autograd.backward, list(roots.values()), cotangents))
            self._executor.context.await_device()
        return result

    def _keep_storages(self, result: Any) -> None:
        """While they are kept, no other tensor can have their addresses."""
        for path, tensor in nested.tensors_by_path("result", result).items():
            if address_of(tensor) and not self.memory.block_of(tensor):
                self._run.storages[path] = tensor.untyped_storage()

    def _guarding(self) -> AbstractContextManager[object]:
        """Where nothing is guarded, torch's operations are still watched."""
        if self._run.launches.depth is Depth.COMPILE_AHEAD:
            return nullcontext()
        device = self._executor.device
        guards = self.definition.guard_allocations and not self._run.launches.compile_only
        if origins := self._executor.origins:
            mode: GuardedAllocations = FollowedAllocations(self.memory, device, self._place, origins, guards)
        else:
            mode = GuardedAllocations(self.memory, device, self._place, guards)
        mode.on_arithmetic = self._note_arithmetic
        return mode

    def _note_arithmetic(self, operation: str, args: Any) -> None:
        if is_in_tf32(operation, args):
            self._run.launches.uses_tf32 = True
            self._run.launches.roundings.dots.add("tf32")
        if self._run.failed_launches:
            note_torchs_work(self._run.failed_launches, nested.tensors_in(args))

    def _place(self, file: str, line: int) -> str:
        return place(self.definition.locate(file, line))

    def _differentiable(self, result: Any, live: Names) -> dict[str, torch.Tensor]:
        """Of the outputs that have a reference; if none has, of all that the call returned."""
        named = {
            key: outputs.select(key, result, live)
            for key in self.definition.outputs
            if not outputs.is_gradient(key, live)
        }
        found = (nested.tensors_by_path(key, value).items() for key, value in (named or {"result": result}).items())
        return {path: tensor for items in found for path, tensor in items if tensor.requires_grad}

    def _cotangent(self, path: str, root: torch.Tensor) -> torch.Tensor:
        """It takes the case's layout, since a backward pass that assumes a contiguous one is a common bug."""
        name, shape = cotangent_name(path), tuple(root.shape)
        change, layout = self._run.change, self.definition.cotangent_layout
        if layout == "far" or change.contiguous:
            layout = "contiguous"
        if change.probe and change.probe.cotangent:
            layout = change.probe.cotangent
        placed = self._run.cotangent_geometries[path] = geometry(shape, layout)
        drawn = self._executor.cotangent(name, shape, root.dtype)
        if (mask := self._run.masks.get(path)) is not None:  # nothing flows back from what does not count
            drawn = zeros_outside(drawn, mask)
            if placed.stored != placed:
                placed = self._run.cotangent_geometries[path] = geometry(shape, "contiguous")
        values = stored_part(drawn, placed)
        self._run.cotangents[path] = values.expand(shape)
        block = self.memory.place(name, root.dtype, placed.stored, root.device, values)
        return block.tensor if placed.stored == placed else block.tensor.expand(shape)
