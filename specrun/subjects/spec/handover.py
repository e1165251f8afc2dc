"""What one call leaves to the next: the memory of its inputs, and its results."""

import gc
from collections.abc import Mapping
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from specrun.engine import outputs
from specrun.engine.run import Run, Spoilt
from specrun.model.case import Role
from specrun.tensors.convert import bits_of
from specrun.tensors.guarded import Guarded
from specrun.tensors.memory import Memory
from specrun.tensors.operand import Operand


class Handover:
    def __init__(self) -> None:
        self._blocks: dict[str, Guarded] = {}
        self._results: dict[str, tuple[torch.Tensor, torch.Tensor]] = {}  # as it was returned, and the very tensor

    def keep(self, blocks: Mapping[str, Guarded], returned: Any, run: Run) -> None:
        """After each call. The run is told which results of the call before it have changed."""
        if not run.inspected:
            return
        for path, (before, tensor) in self._results.items():
            run.spoilt += spoilt(f"the earlier {path}", before, tensor)
        self._blocks = dict(blocks)
        self._results = {
            path: (tensor.detach().clone(), tensor.detach())
            for path, tensor in outputs.tensors_in("result", returned).items()
            if tensor.layout == torch.strided and not tensor.is_complex()
        }

    def refilled(self, tensor: Operand, memory: Memory) -> Guarded | None:
        """A new input at the address of the earlier one, as an allocator gives it: only if nothing holds the old one.

        A cache whose key is the address then gives a stale result, unless it keeps its tensor alive.
        """
        block = self._blocks.pop(tensor.name, None)
        if block is None or tensor.role is not Role.IN or block.geometry != tensor.geometry:
            return None
        if block.dtype != tensor.dtype or not _let_go(block):
            return None
        bits_of(block.tensor.data).copy_(bits_of(tensor.content))
        memory.blocks.append(block)
        return block


def _let_go(block: Guarded) -> bool:
    """Gives the block a new tensor on the same memory, and tells whether the old one is gone."""
    old: Any = StorageWeakRef(block.tensor.untyped_storage())  # type: ignore[no-untyped-call]
    start = block.address - block.buffer.data_ptr()
    storage = block.buffer.untyped_storage()[start : start + block.tensor.untyped_storage().nbytes()]
    block.tensor = block.tensor.new_empty(0).set_(storage, 0, block.geometry.shape, block.geometry.strides)
    if not old.expired():
        gc.collect()  # garbage may be all that holds it
    return bool(old.expired())


def spoilt(name: str, before: torch.Tensor, after: torch.Tensor) -> list[Spoilt]:
    """Empty if no bit changed."""
    before = before.to(after.device)
    if before.is_complex() or torch.equal(bits_of(before), bits_of(after)):
        return []
    return [Spoilt(name, before, after.clone())]
