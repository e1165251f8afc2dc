"""Compiles for a GPU that is not there."""

from typing import Any

from triton.backends.compiler import GPUTarget
from triton.runtime import driver

from specrun.backends.triton.absent_gpu import AbsentGpu
from specrun.model.target import Target


class _DriverUtilities:
    def __init__(self, gpu: AbsentGpu) -> None:
        self.get_device_properties = gpu.properties_for_triton


class _OfflineDriver:
    def __init__(self, target: Target) -> None:
        self.gpu = AbsentGpu(target)
        self.utils = _DriverUtilities(self.gpu)
        self._target = GPUTarget(target.kind, target.sm or target.arch, self.gpu.warp_size)

    def get_current_target(self) -> Any:
        return self._target

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, device: int) -> None:
        pass

    def get_current_stream(self, device: int | None = None) -> int:
        return 0

    def get_device_capability(self, device: int | None = None) -> tuple[int, int]:
        return self.gpu.capability

    def get_device_interface(self) -> Any:
        import torch

        return torch.cuda

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cpu")


def compile_for(target: Target) -> AbsentGpu:
    """Until the case ends, and its settings are put back."""
    driver.set_active(offline := _OfflineDriver(target))
    return offline.gpu
