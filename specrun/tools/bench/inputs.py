"""A case's tensors and args as users have them: no guard zones, no poison."""

from typing import Any

import torch

from specrun.model.case import Role
from specrun.subjects.executor.gradients import Leaves
from specrun.subjects.spec.subject import SpecSubject
from specrun.tensors import nested
from specrun.tensors.convert import bits_of
from specrun.tensors.operand import Operand
from specrun.tensors.probed import stored_part
from specrun.util.python import free_names


class TimedInputs:
    """Every run starts from the same values: a kernel that counts, locks or works in place may need that to end."""

    def __init__(self, subject: SpecSubject) -> None:
        self._scope, self._operands = subject.scope, subject.tensors
        self._memory = {name: plain_tensor(operand, subject.context.device) for name, operand in self._operands.items()}
        self._originals = [
            (bits_of(tensor), bits_of(tensor).clone())
            for name, tensor in self._memory.items()
            if self._operands[name].role is not Role.OUT
        ]
        self._kept: dict[str, Any] = {}  # the args that are not made of the tensors, such as a module
        self.reset()

    def reset(self) -> None:
        for memory, original in self._originals:
            memory.copy_(original)
        self.leaves = Leaves()
        self.tensors = {name: self._tracked(operand) for name, operand in self._operands.items()}
        self.args: dict[str, Any] = {}
        follow_tensors = set(self.tensors)
        for argument in self._scope.case.args:
            if free_names(argument.value.text) & follow_tensors:
                follow_tensors.update(argument.names)
                self.args |= self._scope.argument(argument, self.args, self.tensors)
                continue
            if argument.names[0] not in self._kept:
                self._keep(self._scope.argument(argument, self.args))
            self.args |= {name: self._kept[name] for name in argument.names}

    def _tracked(self, operand: Operand) -> torch.Tensor:
        # As `.data`, it has no history, and does not count the resets as changes.
        tensor = self._memory[operand.name].expand(operand.geometry.shape).data
        if not operand.grad:
            return tensor
        return self.leaves.track(operand.name, tensor, may_change=operand.role is not Role.IN)

    def _keep(self, values: dict[str, Any]) -> None:
        self._kept |= values
        for tensor in nested.tensors_in(values):
            if type(tensor) is torch.Tensor and tensor.layout == torch.strided:
                memory = torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())
                self._originals.append((memory, memory.clone()))

    def owns(self, tensor: torch.Tensor) -> bool:
        """Whether it is a view of one of the case's tensors."""
        addresses = {each.untyped_storage().data_ptr() for each in self._memory.values()}
        return tensor.layout == torch.strided and tensor.untyped_storage().data_ptr() in addresses


def plain_tensor(operand: Operand, device: torch.device) -> torch.Tensor:
    geometry = operand.geometry.stored
    memory = torch.empty(geometry.misalignment + geometry.span, dtype=operand.dtype, device=device)
    tensor = memory.as_strided(geometry.shape, geometry.strides, geometry.misalignment)
    if operand.role is not Role.OUT:
        bits_of(tensor).copy_(bits_of(stored_part(operand.content, operand.geometry)))
    return tensor
