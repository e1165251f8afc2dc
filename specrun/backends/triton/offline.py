"""Compiles for a GPU that is not there."""

from typing import Any

from triton._C.libtriton import ir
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
    driver.set_active(_OfflineDriver(target))


def leave() -> None:
    driver.set_active(None)


def front_end(source: Any, target: Any, backend: Any, options: Any) -> str:
    """The first IR alone: every `CompilationError` arises on the way there, in a tenth of the whole time."""
    context = ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    code_generation = backend.get_codegen_implementation(options)
    return str(source.make_ir(target, options, code_generation, backend.get_module_map(), context))
