"""All the guarded tensors of one run."""

import torch

from specrun.model.change import Filling
from specrun.tensors.fills import guard_bits, poison_bits
from specrun.tensors.guarded import Guarded
from specrun.tensors.layouts import Geometry


class Memory:
    def __init__(self, filling: Filling, *, is_for_one_stream: bool = False) -> None:
        """`is_for_one_stream` says that only work on torch's current stream will touch the tensors."""
        self.filling, self._is_for_one_stream = filling, is_for_one_stream
        self.blocks: list[Guarded] = []
        self.allocated: list[Guarded] = []  # those among them that the code under test made

    def place(
        self, name: str, dtype: torch.dtype, geometry: Geometry, device: torch.device, values: torch.Tensor | None
    ) -> Guarded:
        """Without values the tensor starts poisoned."""
        guard = guard_bits(dtype, self.filling.guards_of(name), len(self.blocks))
        content = poison_bits(dtype, self.filling.poison) if values is None else values
        self.blocks.append(Guarded(name, dtype, geometry, device, guard, content))
        if device.type == "cuda" and not self._is_for_one_stream:  # or the poison could land on a kernel's results
            torch.cuda.current_stream(device).synchronize()
        return self.blocks[-1]

    def block_of(self, tensor: torch.Tensor) -> Guarded | None:
        """The block that the tensor is, or is a view of."""
        address = tensor.untyped_storage().data_ptr()
        return next((block for block in self.blocks if block.address == address and block.geometry.span), None)
