"""What one case's code switches must not reach the next case.

Of torch that is the default dtype and device; the current stream and GPU; random states; grad, anomaly, autocast and
deterministic modes; matmul precision and TF32; the flags of cuDNN, cuBLAS, MKL-DNN and attention backends; the number
of threads; flushing of subnormals; and `torch.compile`'s cache.
"""

import os
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, chdir, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any

import numpy as np
import torch

from specrun.backends import switches
from specrun.subjects import replacements

MOST_RECOMPILATIONS = 10_000
_C: Any = torch._C
_PRECISIONS = [("generic", "all")] + [
    (backend, operation) for backend in ("cuda", "mkldnn") for operation in ("all", "matmul", "conv", "rnn")
]
_DEVICES = ("cpu", "cuda")
_FLAGS = (
    *(f"cudnn_{name}" for name in ("benchmark", "deterministic", "enabled")),
    "mkldnn_enabled",
    "cublas_allow_fp16_accumulation",
    "deterministic_fill_uninitialized_memory",
)


def _precision() -> tuple[Any, ...]:
    """torch has an older and a newer way to set it, and refuses to read the older once they disagree."""
    matmul, cudnn = "highest", True
    with suppress(RuntimeError):
        matmul = _C._get_float32_matmul_precision()
    with suppress(RuntimeError):
        cudnn = _C._get_cudnn_allow_tf32()
    return matmul, cudnn, [_C._get_fp32_precision_getter(*each) for each in _PRECISIONS]


def _set_precision(precision: tuple[Any, ...]) -> None:
    matmul, cudnn, newer = precision
    _C._set_float32_matmul_precision(matmul)
    _C._set_cudnn_allow_tf32(cudnn)
    for each, value in zip(_PRECISIONS, newer, strict=True):
        _C._set_fp32_precision_setter(*each, value)


def _set_reduction(dtype: str, value: tuple[bool, bool] | bool) -> None:
    setattr(torch.backends.cuda.matmul, f"allow_{dtype}_reduced_precision_reduction", value)


_Setting = tuple[Callable[[], Any], Callable[[Any], object]]  # how to read it, and how to write it
_SETTINGS: list[_Setting] = [
    (torch.get_default_dtype, torch.set_default_dtype),
    (lambda: torch.get_default_device() if _C._len_torch_function_stack() else None, torch.set_default_device),
    (torch.is_grad_enabled, torch.set_grad_enabled),
    (torch.is_anomaly_enabled, torch.set_anomaly_enabled),
    (torch.get_num_threads, torch.set_num_threads),
    (_precision, _set_precision),
    (
        lambda: (_C._get_deterministic_algorithms(), _C._get_deterministic_algorithms_warn_only()),
        lambda mode: torch.use_deterministic_algorithms(mode[0], warn_only=mode[1]),
    ),
    (lambda: sys.float_info.min / 2 == 0, torch.set_flush_denormal),
    (np.geterr, lambda errors: np.seterr(**errors)),
    *((getattr(_C, f"_get_{name}"), getattr(_C, f"_set_{name}")) for name in _FLAGS),
    *(
        (getattr(_C, f"_get_cublas_allow_{dtype}_reduced_precision_reduction"), partial(_set_reduction, dtype))
        for dtype in ("fp16", "bf16")
    ),
    *(
        (getattr(torch.backends.cuda, f"{name}_sdp_enabled"), getattr(torch.backends.cuda, f"enable_{name}_sdp"))
        for name in ("flash", "mem_efficient", "math", "cudnn")
    ),
    *((partial(torch.is_autocast_enabled, each), partial(torch.set_autocast_enabled, each)) for each in _DEVICES),
    *((partial(torch.get_autocast_dtype, each), partial(torch.set_autocast_dtype, each)) for each in _DEVICES),
]
switches.KNOWN.append(
    switches.Switches(lambda: {write: read() for read, write in _SETTINGS}, lambda write, value: write(value))
)
switches.KNOWN.append(replacements.SWITCHES)


@contextmanager
def settings_kept() -> Iterator[None]:
    with chdir(os.getcwd()), switches.kept_around_case(), _random_state_kept(), _stream_kept():
        try:
            yield
        finally:
            _forget_compiled_frames()


@contextmanager
def _random_state_kept() -> Iterator[None]:
    python, numpy = random.getstate(), np.random.get_state(legacy=False)
    # A fork still lists the generators of the GPUs that its parent opened, and cannot read them.
    of_gpus = torch.cuda.default_generators if torch.cuda.is_initialized() else ()  # type: ignore[no-untyped-call]
    generators = {each: each.get_state() for each in (torch.default_generator, *of_gpus)}
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        with suppress(RuntimeError):  # after a device fault
            for generator, before in generators.items():
                generator.set_state(before)


@contextmanager
def _stream_kept() -> Iterator[None]:
    """A stream belongs to a device, so this brings back the current device too."""
    stream = torch.cuda.current_stream() if torch.cuda.is_initialized() else None  # type: ignore[no-untyped-call]
    try:
        yield
    finally:
        if stream is not None:
            with suppress(RuntimeError):
                torch.cuda.set_stream(stream)


def recompiling_freely() -> AbstractContextManager[object]:
    """For a case's later runs, which would use up `torch.compile`'s limit of recompilations between them.

    Past that limit a function either raises or runs without being compiled.
    """
    config = sys.modules.get("torch._dynamo.config")
    if config is None:
        return nullcontext()
    raised: AbstractContextManager[object] = config.patch(
        recompile_limit=MOST_RECOMPILATIONS, accumulated_recompile_limit=MOST_RECOMPILATIONS
    )
    return raised


def _forget_compiled_frames() -> None:
    """Or the cases of one entry would use up `torch.compile`'s limit of recompilations together."""
    frames = sys.modules.get("torch._dynamo.convert_frame")
    if frames and frames.input_codes.seen:
        torch.compiler.reset()
