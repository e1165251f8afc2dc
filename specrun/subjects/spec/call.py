"""Runs a `call`, forward and backward."""

import traceback
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

import torch

from specrun.backends import launch_log
from specrun.compare.masks import zeros_outside
from specrun.engine import outputs
from specrun.engine.run import Run, cotangent_name
from specrun.model.case import Role
from specrun.model.location import place
from specrun.subjects.device import snapshot
from specrun.subjects.spec.gradients import Leaves
from specrun.subjects.spec.masks import find_masks, tensors_by_every_name
from specrun.subjects.spec.origins import FollowedAllocations, address_of
from specrun.subjects.spec.scope import Names
from specrun.tensors import autograd
from specrun.tensors.allocations import GuardedAllocations
from specrun.tensors.layouts import geometry
from specrun.tensors.probed import stored_part
from specrun.util.python import free_names
from specrun.util.tracebacks import EXPRESSION_FILE, spec_error

if TYPE_CHECKING:
    from specrun.subjects.spec.launcher import Launcher


class Call:
    def __init__(self, launcher: "Launcher", run: Run) -> None:
        scope = launcher.scope
        assert scope.case.call and run.launches.memory
        self._launcher, self._run = launcher, run
        self.scope, self.backend = scope, launcher.backend
        self.case, self.expression, self.memory = scope.case, scope.case.call, run.launches.memory

    def run(self, live: Names, args: Names, leaves: Leaves, device: torch.device) -> Any:
        """Returns the very objects that the call did; the run keeps their values."""
        if not self.case.guard_allocations and not self._run.launches.compile_only:
            self._run.launches.not_checked("poison and guard zones for what the call allocates: switched off")
        read = free_names(self.expression.text)
        values = {name: value for name, value in {**live, **args}.items() if name in read}
        if origins := self._launcher.origins:
            origins.start(live, self._run, self.memory)
        with self._guarding(device), launch_log.recording() as self._run.launched:
            result = self.backend.call(self._evaluate, values, self._run.launches)
        if origins:
            self._run.origins = origins.of_outputs(tensors_by_every_name(self._launcher, result, live))
        self._keep_storages(result)
        gradients = leaves.gradients()
        backward = bool(gradients) and all(grad is None for grad in gradients.values())  # else the call ran its own
        # Copied now, because a backward pass may reuse the memory of what the forward pass gave it, and the
        # reference may write to memory that is not the run's own.
        is_copied = backward or bool(self._run.storages)
        self._run.result = outputs.map_tensors(lambda tensor: snapshot(tensor, copy=is_copied), result)
        if backward and (roots := self._differentiable(result, live)):
            changed = [name for name, tensor in self._run.tensors.items() if tensor.role in (Role.OUT, Role.INOUT)]
            self._run.after = {name: snapshot(live[name], copy=True) for name in changed}
            find_masks(self._launcher, self._run, live, result)
            cotangents = [self._cotangent(path, root) for path, root in roots.items()]
            leaves.adopt_aliases(roots.values())
            with self._guarding(device):
                autograd.backward(list(roots.values()), cotangents)
        return result

    def _keep_storages(self, result: Any) -> None:
        """While they are kept, no other tensor can have their addresses."""
        for path, tensor in outputs.tensors_in("result", result).items():
            if address_of(tensor) and not self.memory.block_of(tensor):
                self._run.storages[path] = tensor.untyped_storage()

    def _evaluate(self, values: Names) -> Any:
        try:
            return self.scope.evaluate_as_is(self.expression, values)
        except (NameError, AttributeError) as error:
            if traceback.extract_tb(error.__traceback__)[-1].filename != EXPRESSION_FILE:
                raise
            raise spec_error("call", error, self.expression.at, self.scope.module.locate) from error

    def _guarding(self, device: torch.device) -> AbstractContextManager[object]:
        if origins := self._launcher.origins:
            return FollowedAllocations(self.memory, device, self._place, origins, self.case.guard_allocations)
        if not self.case.guard_allocations or self._run.launches.compile_only:
            return nullcontext()
        return GuardedAllocations(self.memory, device, self._place)

    def _place(self, file: str, line: int) -> str:
        return place(self.scope.module.locate(file, line))

    def _differentiable(self, result: Any, live: Names) -> dict[str, torch.Tensor]:
        """Of the outputs that have a reference; if none has, of all that the call returned."""
        named = {
            key: outputs.select(key, result, live) for key in self.case.expect if not outputs.is_gradient(key, live)
        }
        found = (outputs.tensors_in(key, value).items() for key, value in (named or {"result": result}).items())
        return {path: tensor for items in found for path, tensor in items if tensor.requires_grad}

    def _cotangent(self, path: str, root: torch.Tensor) -> torch.Tensor:
        """It takes the case's layout, since a backward pass that assumes a contiguous one is a common bug."""
        name, shape = cotangent_name(path), tuple(root.shape)
        change, layout = self._run.change, str(self.case.axes.get("layout", "contiguous"))
        if layout == "far" or change.contiguous:
            layout = "contiguous"
        if change.probe and change.probe.cotangent:
            layout = change.probe.cotangent
        placed = self._run.cotangent_geometries[path] = geometry(shape, layout)
        drawn = self._launcher.cotangent(name, shape, root.dtype)
        if (mask := self._run.masks.get(path)) is not None:  # nothing flows back from what does not count
            drawn = zeros_outside(drawn, mask)
            if placed.stored != placed:
                placed = self._run.cotangent_geometries[path] = geometry(shape, "contiguous")
        values = stored_part(drawn, placed)
        self._run.cotangents[path] = values.expand(shape)
        block = self.memory.place(name, root.dtype, placed.stored, root.device, values)
        return block.tensor if placed.stored == placed else block.tensor.expand(shape)
