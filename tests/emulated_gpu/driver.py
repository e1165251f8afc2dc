"""Puts the emulator behind Triton's driver, `torch.cuda` and libcuda. "The GPU" is the host's memory."""

import ctypes
import os
import struct
import sys
from contextlib import ExitStack, nullcontext
from functools import partial
from types import SimpleNamespace

from specrun.audit.listening import once_imported

CAPABILITY = int(os.environ.get("EMULATED_GPU", "90"))
MULTIPROCESSORS, MEMORY = 16, 2**33
_PTX_FOLLOWS = b"\0the PTX follows\0"
_loaded = []  # a module and its kernel's name; a handle is a position here, from 1
_for_life = ExitStack()
_faults = []  # they last for the life of a process
captured = None  # while a CUDA graph is captured, the steps of its replays


def _synchronize(device=None):
    if captured is not None:
        raise RuntimeError("CUDA error: operation not permitted when stream is capturing")
    if _faults:
        raise RuntimeError(f"CUDA error: {_faults[0]}")


def _load_binary(name, binary, shared, device):
    from emulated_gpu.threads import Module

    _loaded.append((Module(binary.partition(_PTX_FOLLOWS)[2].decode()), name))
    return len(_loaded), len(_loaded), 32, 0, 1024


def _launch(source, metadata, x, y, z, stream, function, packed, info, enter, leave, *values):
    if captured is None:
        _run(source, metadata, (x, y, z), function, values)
    else:
        captured.append(partial(_run, source, metadata, (x, y, z), function, values))


def _run(source, metadata, grid, function, values):
    from emulated_gpu.threads import Fault

    if _faults:
        raise RuntimeError(f"Triton Error [CUDA]: {_faults[0]}")
    module, name = _loaded[function - 1]
    parameters = [*_bits(tuple(source.signature.values()), values), 0, 0]
    try:
        module.launch(name, tuple(map(int, grid)), 32 * metadata.num_warps, metadata.shared, parameters)
    except Fault as fault:
        _faults.append(str(fault))


def _bits(kind, value):
    if isinstance(kind, tuple):
        for each in zip(kind, value, strict=True):
            yield from _bits(*each)
    elif kind.startswith("*"):
        yield value.data_ptr() if hasattr(value, "data_ptr") else value or 0
    elif kind in ("fp32", "fp64"):
        yield int.from_bytes(bytes((ctypes.c_float if kind == "fp32" else ctypes.c_double)(value)), "little")
    elif kind.startswith("tensordesc"):
        raise NotImplementedError("the emulator has no tensor descriptors")
    elif kind != "constexpr":
        yield int(value) % 2**64


class _Libcuda:
    @staticmethod
    def cuModuleGetGlobal_v2(variable, size, module, name):
        variable._obj.value = _loaded[module.value - 1][0].variables[name.decode()].ctypes.data
        return 0

    @staticmethod
    def cuMemcpyHtoD_v2(variable, value, size):
        ctypes.memmove(variable.value, struct.pack("Q", value._obj.value), size.value)
        return 0

    @staticmethod
    def cuOccupancyMaxActiveBlocksPerMultiprocessor(count, function, threads, shared):
        count._obj.value = 2048 // threads
        return 0

    @staticmethod
    def cuModuleUnload(module):
        return 0


def _benchmark(call, quantiles, **_):
    call()
    return [1.0] * len(quantiles)


def install():
    """In each library, as soon as that has been imported."""
    once_imported(_for_life, "torch", install_in_torch)
    once_imported(_for_life, "triton", install_in_triton)
    once_imported(_for_life, "torch._inductor.compile_fx", install_in_inductor)
    once_imported(_for_life, "specrun.subjects.context", install_in_specrun)


def install_in_triton():
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.backends.nvidia import driver as nvidia
    from triton.backends.nvidia.compiler import CUDABackend

    make_cubin, load_library = CUDABackend.make_cubin, ctypes.CDLL

    def with_its_ptx(backend, ptx, *rest):
        return make_cubin(backend, ptx, *rest) + _PTX_FOLLOWS + ptx.encode()

    CUDABackend.make_cubin = with_its_ptx
    nvidia.CudaUtils = nvidia.CudaLauncher = lambda *_: None  # which specrun builds ahead, against libcuda
    ctypes.CDLL = lambda name, *rest, **named: (
        _Libcuda if name == "libcuda.so.1" else load_library(name, *rest, **named)
    )
    properties = {"max_shared_mem": 2**17, "multiprocessor_count": MULTIPROCESSORS}
    triton.runtime.driver._default = _Driver(
        utils=SimpleNamespace(
            load_binary=_load_binary, unload_module=lambda _: None, get_device_properties=lambda _: properties
        ),
        launcher_cls=lambda source, metadata: partial(_launch, source, metadata),
        get_current_target=lambda: GPUTarget("cuda", CAPABILITY, 32),
        get_current_device=lambda: 0,
        get_current_stream=lambda device=None: 0,
        get_active_torch_device=lambda: sys.modules["torch"].device("cpu"),
        get_benchmarker=lambda: _benchmark,
    )


class _Driver(SimpleNamespace):
    __hash__ = object.__hash__


def install_in_torch():
    import torch

    from emulated_gpu import graphs

    properties = SimpleNamespace(
        name="an emulated GPU", multi_processor_count=MULTIPROCESSORS, total_memory=MEMORY, major=CAPABILITY // 10
    )
    stream = SimpleNamespace(query=lambda: True, synchronize=_synchronize, cuda_stream=0)
    answers = {
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "get_device_name": properties.name,
        "get_device_capability": divmod(CAPABILITY, 10),
        "get_device_properties": properties,
        "mem_get_info": (MEMORY, MEMORY),
        "get_sync_debug_mode": 0,
        "get_rng_state": torch.zeros(0),
        "set_rng_state": None,
        "current_stream": stream,
        "device": nullcontext(),
    }
    for name, answer in answers.items():
        setattr(torch.cuda, name, partial(lambda answer, *_, **__: answer, answer))
    torch.cuda.synchronize, torch.cuda.default_generators = _synchronize, (torch.Generator(),)
    torch.version.cuda = "13.0"
    torch.cuda.is_initialized = torch.cuda.is_current_stream_capturing = lambda: captured is not None
    torch.cuda.CUDAGraph, torch.cuda.graph = graphs.CUDAGraph, graphs.graph


def install_in_inductor():
    from emulated_gpu import inductor

    inductor.install()


def install_in_specrun():
    from specrun.subjects.context import Context

    Context.device = property(lambda context: sys.modules["torch"].device("cpu"))
