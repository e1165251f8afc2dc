"""Answers what libraries ask about the GPU, mostly as they are imported, where kernels are only compiled.

The answers are those of the best-known GPU of the target's architecture. Tensors still lie on the CPU.
"""

import ast
import linecache
import sys
from collections.abc import Callable
from functools import lru_cache, partial
from types import FrameType, SimpleNamespace
from typing import Any, NamedTuple

from specrun.backends.triton.state import state
from specrun.backends.wrapping import wrap_while
from specrun.model.target import Target


class Model(NamedTuple):
    name: str
    multiprocessors: int
    shared_kib: int  # for one program
    memory_gib: int


MODELS = {
    "sm_70": Model("Tesla V100-SXM2-32GB", 80, 96, 32),
    "sm_75": Model("Tesla T4", 40, 64, 16),
    "sm_80": Model("NVIDIA A100-SXM4-80GB", 108, 163, 80),
    "sm_86": Model("NVIDIA GeForce RTX 3090", 82, 99, 24),
    "sm_89": Model("NVIDIA GeForce RTX 4090", 128, 99, 24),
    "sm_90": Model("NVIDIA H100 80GB HBM3", 132, 227, 80),
    "sm_100": Model("NVIDIA B200", 148, 227, 180),
    "sm_120": Model("NVIDIA GeForce RTX 5090", 170, 99, 32),
    "gfx90a": Model("AMD Instinct MI210", 104, 64, 64),
    "gfx942": Model("AMD Instinct MI300X", 304, 64, 192),
    "gfx950": Model("AMD Instinct MI355X", 256, 160, 288),
}


class AbsentGpu:
    def __init__(self, target: Target) -> None:
        self._target = target
        self.warp_size = 64 if target.arch.startswith("gfx9") else 32
        self.capability = divmod(target.sm, 10) if target.sm else (int(target.arch[3:-2]), int(target.arch[-2], 16))

    @property
    def model(self) -> Model:
        if state.compilers_at_work:  # a guess must not get into a binary whose key knows nothing of it
            raise RuntimeError("a kernel cannot ask about the GPU while it is compiled without one")
        return MODELS.get(self._target.arch) or Model(self._target.arch, 64, 64, 32)

    def properties_for_triton(self, device: int = 0) -> dict[str, Any]:
        model = self.model
        return {
            "max_shared_mem": model.shared_kib * 1024,
            "max_num_regs": 65536,
            "multiprocessor_count": model.multiprocessors,
            "warpSize": self.warp_size,
            **dict.fromkeys(("sm_clock_rate", "mem_clock_rate"), 1_500_000),
            "mem_bus_width": 5120,
            **({"arch": self._target.arch, "max_threads_per_sm": 2048} if self._target.kind == "hip" else {}),
        }

    def properties_for_torch(self) -> SimpleNamespace:
        model, is_nvidia = self.model, self._target.kind == "cuda"
        return SimpleNamespace(
            name=model.name,
            major=self.capability[0],
            minor=self.capability[1],
            gcnArchName=model.name if is_nvidia else self._target.arch,
            multi_processor_count=model.multiprocessors,
            total_memory=model.memory_gib * 2**30,
            shared_memory_per_block=(48 if is_nvidia else model.shared_kib) * 1024,
            shared_memory_per_block_optin=model.shared_kib * 1024,
            shared_memory_per_multiprocessor=(model.shared_kib + 1) * 1024,
            regs_per_multiprocessor=65536,
            max_threads_per_block=1024,
            max_threads_per_multi_processor=2048,
            warp_size=self.warp_size,
            L2_cache_size=2**25,
            is_integrated=0,
            is_multi_gpu_board=0,
        )


_ANSWERS: dict[str, Callable[[AbsentGpu], object]] = {
    "get_device_properties": AbsentGpu.properties_for_torch,
    "get_device_name": lambda gpu: gpu.model.name,
    "get_device_capability": lambda gpu: gpu.capability,
    "is_bf16_supported": lambda gpu: gpu.capability >= (8, 0),
    "mem_get_info": lambda gpu: (gpu.model.memory_gib * 2**30,) * 2,
    "device_count": lambda gpu: 1,
    "current_device": lambda gpu: 0,
    **dict.fromkeys(("init", "set_device", "synchronize"), lambda gpu: None),
}


def install() -> None:
    if (cuda := getattr(sys.modules.get("torch"), "cuda", None)) is None:  # torch is a stand-in itself
        return
    wrap = partial(wrap_while, lambda: state.absent_gpu)
    for name, answer in _ANSWERS.items():
        wrap(cuda, name, partial(_answer, answer))
    wrap(cuda, "is_available", _is_available)
    # `with torch.cuda.device(x.device)`: a negative index selects nothing.
    wrap(cuda.device, "__init__", lambda original, context, device: original(context, -1))


def _answer(answer: Callable[[AbsentGpu], object], original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    assert state.absent_gpu
    return original(*args, **kwargs) if _is_torchs(sys._getframe(2)) else answer(state.absent_gpu)


def _is_available(original: Callable[[], bool]) -> bool:
    """Code that is told yes goes on to make tensors on the GPU. So only code that would stop at a no is."""
    caller = sys._getframe(2)
    if _is_torchs(caller):
        return original()
    return original() or caller.f_lineno in _demands("".join(linecache.getlines(caller.f_code.co_filename)))


def _is_torchs(frame: FrameType) -> bool:
    """torch itself would act on the answer."""
    return str(frame.f_globals.get("__name__")).partition(".")[0] == "torch"


@lru_cache(maxsize=32)
def _demands(source: str) -> set[int]:
    """The lines of `assert available` and of `if not available: raise`."""
    try:
        nodes = ast.walk(ast.parse(source))
    except SyntaxError:
        return set()
    tests = [node.test for node in nodes if isinstance(node, ast.Assert | ast.If) and _is_demand(node)]
    return {line for test in tests for line in range(test.lineno, (test.end_lineno or test.lineno) + 1)}


def _is_demand(node: ast.Assert | ast.If) -> bool:
    is_negated = ast.unparse(node.test).startswith("not ")
    if isinstance(node, ast.Assert):
        return not is_negated
    return any(isinstance(each, ast.Raise) for each in (node.body if is_negated else node.orelse))
