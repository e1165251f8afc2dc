"""What one call leaves to the next: the memory of its inputs, its results, and a module that is called again."""

import gc
from collections.abc import Collection, Mapping
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from specrun.engine.run import Run, Spoilt
from specrun.model.case import Role
from specrun.subjects.executor.gradients import Leaves
from specrun.tensors import nested
from specrun.tensors.coded import as_bytes
from specrun.tensors.convert import bits_of
from specrun.tensors.guarded import Guarded
from specrun.tensors.memory import Memory
from specrun.tensors.operand import Operand
from specrun.tensors.probed import stored_part


class Handover:
    def __init__(self, kept: Collection[str]) -> None:
        """`kept` names the args and tensors of which the second call gets the very objects."""
        self._names, self._leaves = kept, Leaves()
        self._kept: dict[str, Any] = {}
        self._blocks: dict[str, Guarded] = {}
        # Of the first call: each as it was returned, and the very tensor.
        self._results: dict[str, tuple[torch.Tensor, torch.Tensor]] | None = None

    def keep(
        self, blocks: Mapping[str, Guarded], live: Mapping[str, Any], leaves: Leaves, returned: Any, run: Run
    ) -> None:
        """After each of the two calls. The run is told which results of the call before it have changed."""
        if not run.inspected:
            return
        if self._results is not None:
            for path, (before, tensor) in self._results.items():
                run.spoilt += spoilt(f"the earlier {path}", before, tensor)
            return
        self._blocks, self._kept = dict(blocks), {name: live[name] for name in self._names}
        self._leaves.take_over(leaves, self._names)
        self._results = {
            path: (tensor.detach().clone(), tensor.detach())
            for path, tensor in nested.tensors_by_path("result", returned).items()
            if tensor.layout == torch.strided and not tensor.is_complex()
        }

    def kept(self, leaves: Leaves) -> dict[str, Any]:
        """Empty before the first call."""
        leaves.take_over(self._leaves, self._kept)
        return self._kept

    def refilled(self, tensor: Operand, memory: Memory) -> Guarded | None:
        """A new input at the address of the earlier one, as an allocator gives it: only if nothing holds the old one.

        A cache whose key is the address then gives a stale result, unless it keeps its tensor alive.
        """
        block = self._blocks.pop(tensor.name, None)
        if block is None:
            return None
        is_alike = tensor.role is Role.IN and (block.geometry, block.dtype) == (tensor.geometry, tensor.dtype)
        if tensor.name not in self._kept and not (is_alike and _let_go(block)):
            return None
        bits_of(block.tensor.data).copy_(bits_of(stored_part(tensor.content, tensor.geometry)))
        memory.blocks.append(block)
        return block


def _let_go(block: Guarded) -> bool:
    """Gives the block a new tensor on the same memory, and tells whether the old one is gone."""
    old: Any = StorageWeakRef(block.tensor.untyped_storage())  # type: ignore[no-untyped-call]
    start = block.address - block.buffer.data_ptr()
    storage = block.buffer.untyped_storage()[start : start + block.tensor.untyped_storage().nbytes()]
    block.tensor = block.tensor.new_empty(0).set_(storage, 0, block.geometry.shape, block.geometry.strides)
    for generation in range(3):  # garbage may be all that holds it, and a full collection is slow beside torch
        if not old.expired():
            gc.collect(generation)
    return bool(old.expired())


def spoilt(name: str, before: torch.Tensor, after: torch.Tensor) -> list[Spoilt]:
    """Empty if no bit changed."""
    before = before.to(after.device)
    if before.is_complex() or torch.equal(bits_of(before), bits_of(after)):
        return []
    return [Spoilt(name, as_bytes(before), as_bytes(after).clone())]
