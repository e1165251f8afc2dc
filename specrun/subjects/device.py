"""Seeds torch, waits for the GPU, and brings tensors back from it."""

import torch

from specrun.model.signals import DeviceFault
from specrun.model.target import Mode
from specrun.subjects.context import Context
from specrun.tensors.guarded import HOST_ELEMENTS


def seed_torch(seed: int, context: Context) -> None:
    """Not `torch.manual_seed`, which records a stack trace for every kind of device that is not there."""
    torch.default_generator.manual_seed(seed)
    if context.runs_on.mode is Mode.GPU:
        torch.cuda.default_generators[context.gpu].manual_seed(seed)


def device_fault() -> DeviceFault | None:
    try:
        torch.cuda.synchronize()
    except RuntimeError as error:
        fault = DeviceFault(str(error).strip().partition("\n")[0])
        fault.__cause__ = error
        return fault
    return None


def snapshot(tensor: torch.Tensor, copy: bool = False) -> torch.Tensor:
    tensor = tensor.detach() if tensor.layout == torch.strided else tensor.detach().to_dense()
    return tensor.to("cpu" if tensor.numel() <= HOST_ELEMENTS else tensor.device, copy=copy)
