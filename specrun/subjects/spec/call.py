"""Runs a `call`, forward and backward."""

import traceback
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch

from specrun.backends import Backend, launch_log
from specrun.engine import outputs
from specrun.engine.run import Run, cotangent_name
from specrun.model.case import Role
from specrun.model.location import place
from specrun.subjects.device import snapshot
from specrun.subjects.spec.gradients import Leaves
from specrun.subjects.spec.scope import Names, Scope
from specrun.tensors.allocations import GuardedAllocations
from specrun.tensors.layouts import geometry
from specrun.tensors.probed import stored_part
from specrun.tensors.values import Generators, fitted
from specrun.util.python import free_names
from specrun.util.tracebacks import EXPRESSION_FILE, spec_error


class Call:
    def __init__(self, scope: Scope, backend: Backend, seed: int, run: Run) -> None:
        assert scope.case.call and run.launches.memory
        self.scope, self.backend, self.seed, self._run = scope, backend, seed, run
        self.case, self.expression, self.memory = scope.case, scope.case.call, run.launches.memory

    def run(self, live: Names, args: Names, leaves: Leaves, device: torch.device) -> Any:
        """Returns the very objects that the call did; the run keeps their values."""
        if not self.case.guard_allocations and not self._run.launches.compile_only:
            self._run.launches.not_checked("poison and guard zones for what the call allocates: switched off")
        read = free_names(self.expression.text)
        values = {name: value for name, value in {**live, **args}.items() if name in read}
        with self._guarding(device), launch_log.recording() as self._run.launched:
            result = self.backend.call(self._evaluate, values, self._run.launches)
        gradients = leaves.gradients()
        backward = bool(gradients) and all(grad is None for grad in gradients.values())  # else the call ran its own
        # Copied now, because a backward pass may reuse the memory of what the forward pass gave it.
        self._run.result = outputs.map_tensors(lambda tensor: snapshot(tensor, copy=backward), result)
        if backward and (roots := self._differentiable(result, live)):
            changed = [name for name, tensor in self._run.tensors.items() if tensor.role in (Role.OUT, Role.INOUT)]
            self._run.after = {name: snapshot(live[name], copy=True) for name in changed}
            cotangents = [self._cotangent(path, root) for path, root in roots.items()]
            leaves.adopt_aliases(roots.values())
            with self._guarding(device):
                torch.autograd.backward(list(roots.values()), cotangents)
        return result

    def _evaluate(self, values: Names) -> Any:
        try:
            return self.scope.evaluate_as_is(self.expression, values)
        except (NameError, AttributeError) as error:
            if traceback.extract_tb(error.__traceback__)[-1].filename != EXPRESSION_FILE:
                raise
            raise spec_error("call", error, self.expression.at, self.scope.module.locate) from error

    def _guarding(self, device: torch.device) -> AbstractContextManager[object]:
        if not self.case.guard_allocations or self._run.launches.compile_only:
            return nullcontext()
        return GuardedAllocations(self.memory, device, lambda file, line: place(self.scope.module.locate(file, line)))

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
        drawn = fitted(Generators(name, shape, root.dtype, self.seed).normal(), shape, root.dtype)
        values = stored_part(drawn, placed)
        self._run.cotangents[path] = values.expand(shape)
        block = self.memory.place(name, root.dtype, placed.stored, root.device, values)
        return block.tensor if placed.stored == placed else block.tensor.expand(shape)
