"""Compiles for a GPU that is not there."""

from typing import Any

from triton.backends.compiler import GPUTarget
from triton.runtime import driver

from specrun.model.target import Target


class _OfflineDriver:
    def __init__(self, target: Target) -> None:
        warp_size = 64 if target.arch.startswith("gfx9") else 32
        self._target = GPUTarget(target.kind, target.sm or target.arch, warp_size)

    def get_current_target(self) -> Any:
        return self._target

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int | None = None) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cpu")


def compile_for(target: Target) -> None:
    """Until the case ends, and its settings are put back."""
    driver.set_active(_OfflineDriver(target))
