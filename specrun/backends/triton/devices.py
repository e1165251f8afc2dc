"""The GPUs that specrun stands in for: one table of them, and a driver with which Triton compiles for one."""

import sys
from types import SimpleNamespace
from typing import Any, NamedTuple

from triton.backends.compiler import GPUTarget
from triton.runtime import driver

from specrun.backends.triton.state import state
from specrun.model.target import CONFIRMING_ARCH, Mode, Target

MOST_THREADS, REGISTERS, TENSOR_MEMORY_COLUMNS = 1024, 65536, 512  # for one program, on each of them


class Model(NamedTuple):
    """The best-known GPU of an architecture."""

    name: str
    multiprocessors: int
    memory_gib: int
    threads: int  # in one multiprocessor
    shared_kib: int  # in one multiprocessor


# The last two columns belong to the architecture. NVIDIA's are those of `cuda::arch_traits` in its library CCCL.
# The shared memory of gfx942 and gfx950 is from ROCm's table of GPU specifications.
MODELS = {
    "sm_70": Model("Tesla V100-SXM2-32GB", 80, 32, 2048, 96),
    "sm_75": Model("Tesla T4", 40, 16, 1024, 64),
    "sm_80": Model("NVIDIA A100-SXM4-80GB", 108, 80, 2048, 164),
    "sm_86": Model("NVIDIA GeForce RTX 3090", 82, 24, 1536, 100),
    "sm_87": Model("Orin", 16, 64, 1536, 164),
    "sm_89": Model("NVIDIA GeForce RTX 4090", 128, 24, 1536, 100),
    "sm_90": Model("NVIDIA H100 80GB HBM3", 132, 80, 2048, 228),
    "sm_100": Model("NVIDIA B200", 148, 180, 2048, 228),
    "sm_103": Model("NVIDIA B300 SXM6 AC", 148, 268, 2048, 228),
    "sm_110": Model("NVIDIA Thor", 20, 128, 1536, 228),
    "sm_120": Model("NVIDIA GeForce RTX 5090", 170, 32, 1536, 100),
    "sm_121": Model("NVIDIA GB10", 48, 128, 1536, 100),
    "gfx908": Model("AMD Instinct MI100", 120, 32, 2560, 64),
    "gfx90a": Model("AMD Instinct MI210", 104, 64, 2048, 64),
    "gfx942": Model("AMD Instinct MI300X", 304, 192, 2048, 64),
    "gfx950": Model("AMD Instinct MI355X", 256, 288, 2048, 160),
    # HIP counts two compute units of these as one multiprocessor.
    "gfx1100": Model("AMD Radeon RX 7900 XTX", 48, 24, 2048, 64),
    "gfx1201": Model("AMD Radeon RX 9070 XT", 32, 16, 2048, 64),
}


def most_shared(target: Target) -> int | None:
    """Bytes for one program. From sm_80 on, the system keeps 1 KiB of each multiprocessor's."""
    model = MODELS.get(target.arch)
    return (model.shared_kib - (target.sm >= 80)) * 1024 if model else None


class AbsentGpu:
    """Triton's driver for a GPU that is not there. It has no launcher."""

    def __init__(self, target: Target) -> None:
        self._interprets = target.mode is Mode.INTERPRETER
        # The interpreter plays the GPU for which its cases are also compiled, so that both take the same path.
        self.target = target = Target(Mode.COMPILE, "cuda", CONFIRMING_ARCH) if self._interprets else target
        self.warp_size = 64 if target.arch.startswith("gfx9") else 32
        self.capability = divmod(target.sm, 10) if target.sm else (int(target.arch[3:-2]), int(target.arch[-2], 16))
        self.utils = SimpleNamespace(get_device_properties=self._properties_for_triton)

    @property
    def model(self) -> Model:
        if state.compilers_at_work:  # a guess must not get into a binary whose key knows nothing of it
            raise RuntimeError("a kernel cannot ask about the GPU while it is compiled without one")
        return MODELS.get(self.target.arch) or Model(self.target.arch, 64, 32, 2048, 64)

    def get_current_target(self) -> Any:
        is_tritons_question = sys._getframe(1).f_globals["__name__"] == "triton.language.target_info"
        if state.is_interpreting and is_tritons_question:  # a kernel would go on to choose inline assembly
            return None
        return GPUTarget(self.target.kind, self.target.sm or self.target.arch, self.warp_size)

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, device: int) -> None:
        pass

    def get_current_stream(self, device: int | None = None) -> int:
        return 0

    def get_device_capability(self, device: int | None = None) -> tuple[int, int]:
        return self.capability

    def get_device_interface(self) -> Any:
        return sys.modules["torch"].cuda

    def get_active_torch_device(self) -> Any:
        from specrun.backends.triton.absent_gpu import DEVICE  # which needs torch

        return DEVICE

    def _properties_for_triton(self, device: object = 0) -> dict[str, Any]:
        """The clocks and the bus are the same for all."""
        model = self.model
        return {
            "max_shared_mem": most_shared(self.target) or model.shared_kib * 1024,
            "max_num_regs": REGISTERS,
            "multiprocessor_count": model.multiprocessors,
            "warpSize": self.warp_size,
            **dict.fromkeys(("sm_clock_rate", "mem_clock_rate"), 1_500_000),
            "mem_bus_width": 5120,
            **({"arch": self.target.arch, "max_threads_per_sm": model.threads} if self.target.kind == "hip" else {}),
        }

    def properties_for_torch(self) -> SimpleNamespace:
        """The cache is the same for all."""
        model, is_nvidia = self.model, self.target.kind == "cuda"
        shared = most_shared(self.target) or model.shared_kib * 1024
        return SimpleNamespace(
            name=model.name,
            major=self.capability[0],
            minor=self.capability[1],
            gcnArchName=model.name if is_nvidia else self.target.arch,
            multi_processor_count=model.multiprocessors,
            total_memory=model.memory_gib * 2**30,
            shared_memory_per_block=48 * 1024 if is_nvidia else shared,
            shared_memory_per_block_optin=shared,
            shared_memory_per_multiprocessor=model.shared_kib * 1024,
            regs_per_multiprocessor=REGISTERS,
            max_threads_per_block=MOST_THREADS,
            max_threads_per_multi_processor=model.threads,
            warp_size=self.warp_size,
            L2_cache_size=2**25,
            is_integrated=0,
            is_multi_gpu_board=0,
        )


def stand_in(target: Target) -> AbsentGpu:
    """Until the case ends, and its settings are put back."""
    driver.set_active(gpu := AbsentGpu(target))
    return gpu
