"""Sees each Triton kernel that jax-triton lowers: records its IR, and narrows an autotuner to one config.

jax-triton runs the compiler's stages itself, so the Triton backend's wrappers see none of this.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum
from functools import cache
from types import SimpleNamespace
from typing import Any

import torch
from jax_triton import triton_lib

from specrun.backends.jax.library import why_no_triton_calls
from specrun.backends.protocol import Launches
from specrun.backends.triton import hooks
from specrun.backends.triton.compiling import record_kernel
from specrun.backends.triton.errors import mark_as_compile_error
from specrun.backends.wrapping import wrap_while
from specrun.model.signals import Signal, Unsupported

# From 0.4 on, an output that is also an input has no parameter of its own, and options have another spelling.
IS_0_3 = not hasattr(triton_lib, "TritonFunction")
_STAGES = ("ttir", "ttgir", "llir", "ptx", "amdgcn")


class _DoesNotFit(Signal):
    """The pinned config needs more shared memory than the GPU has, so no autotuner would choose it."""


class _Role(Enum):
    SHOWN = "its IR stands for the launch"
    RIVAL = "it is only timed against the one shown"
    PINNED = "it runs alone"


@dataclass
class _Lowering:
    launches: Launches
    pinned: str | None
    coming: list[_Role] = field(default_factory=list)  # an autotuner's configs, in the order that they are compiled


_active: list[_Lowering] = []
_compiled: dict[str, tuple[Any, dict[str, str]]] = {}  # by first IR and options; kept for one case


def forget_compiled() -> None:
    _compiled.clear()


def lower(lower_program: Callable[[], Any], launches: Launches) -> Any:
    try:
        with _watching(launches, launches.pinned):
            return lower_program()
    except _DoesNotFit:
        with _watching(launches, None):
            return lower_program()


@contextmanager
def _watching(launches: Launches, pinned: str | None) -> Iterator[None]:
    _install()
    _active.append(_Lowering(launches, pinned))
    try:
        with hooks.active(hooks.JAX):
            yield
    finally:
        _active.pop()


@cache
def _install() -> None:
    _wrap(triton_lib, "compile_ttir_inplace", _compile)
    _wrap(triton_lib.triton_kernel_call_lib, "get_compute_capability", _compute_capability)
    if IS_0_3:
        _wrap(triton_lib, "get_or_create_triton_kernel", _create)
    else:
        _wrap(triton_lib.TritonFunction, "get_or_create_kernel", _create)


def _wrap(owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    wrap_while(lambda: _active, owner, name, lambda *args, **kwargs: wrapper(_active[-1], *args, **kwargs))


def choose_configs(pruned: dict[str, Any]) -> list[Any]:
    lowering = _active[-1]
    configs = {getattr(each, "specrun_label", None) or label: each for label, each in pruned.items()}
    if lowering.pinned in configs:
        lowering.coming = [_Role.PINNED]
        return [configs[lowering.pinned]]
    if len(configs) > 1:
        lowering.launches.configs += [label for label in configs if label not in lowering.launches.configs]
    lowering.coming = [_Role.SHOWN, *[_Role.RIVAL] * (len(configs) - 1)]
    return list(configs.values())


def _compute_capability(lowering: _Lowering, original: Callable[..., Any], device: int) -> Any:
    return lowering.launches.target.sm if lowering.launches.compile_only else original(device)


def _create(lowering: _Lowering, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """jax-triton's own cache would hide the IR, and takes 1, 1.0 and True for one constant."""
    if reason := why_no_triton_calls(lowering.launches.target):
        raise Unsupported(reason)
    (triton_lib._COMPILED_KERNEL_CACHE if IS_0_3 else args[0]._kernel_cache).clear()
    try:
        return original(*args, **kwargs)
    except Exception as error:
        mark_as_compile_error(error)
        raise


def _compile(lowering: _Lowering, original: Callable[..., Any], ttir: Any, backend: Any, *rest: Any) -> Any:
    launches, key = lowering.launches, f"{ttir}{rest}"
    if key not in _compiled:
        stages = _stages_kept(backend)
        _compiled[key] = original(ttir, backend, *rest), stages
        launches.cache_misses += 1
    result, stages = _compiled[key]
    role = lowering.coming.pop(0) if lowering.coming else _Role.SHOWN
    if role is _Role.PINNED and not launches.compile_only and result.shared_mem_bytes > _shared_memory():
        raise _DoesNotFit
    if role is not _Role.RIVAL and stages not in launches.ir:
        record_kernel(SimpleNamespace(asm=stages), launches)
    return result


def _stages_kept(backend: Any) -> dict[str, str]:
    """Filled as the backend compiles. Each stage rewrites the module in place, so its text is taken at once."""
    stages: dict[str, str] = {}

    def keep(stage: str, make: Callable[..., Any], *args: Any) -> Any:
        stages[stage] = str(made := make(*args))
        return made

    for stage in _STAGES:
        if make := getattr(backend, f"make_{stage}", None):
            setattr(backend, f"make_{stage}", functools.partial(keep, stage, make))
    return stages


def _shared_memory() -> int:
    device = torch.cuda.get_device_properties(0)
    return int(getattr(device, "shared_memory_per_block_optin", 0) or device.shared_memory_per_block)
