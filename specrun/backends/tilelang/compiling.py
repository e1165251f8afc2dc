"""Sees every TileLang kernel that is compiled or launched, and stops short of the device where there is none."""

import importlib
import logging
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NoReturn

import tilelang
import torch
from tilelang import tvm
from tilelang.autotuner.tuner import AutoTuner
from tilelang.contrib.nvcc import get_target_arch
from tilelang.engine.param import KernelParam
from tilelang.jit import JITImpl, JITKernel
from tilelang.language.eager.builder import Builder, JITFunc
from tilelang.transform.pass_config import normalize_pass_configs

from specrun.backends.locks import exclusively
from specrun.backends.protocol import Depth, Launches
from specrun.backends.tilelang import errors
from specrun.backends.tilelang.state import state, wrap
from specrun.model.notes import COMPILE
from specrun.model.signals import EnoughLaunches, Unsupported
from specrun.model.target import Mode, Target

NEEDS_A_GPU = "TileLang has no interpreter, so its kernels run only on a GPU"
_STAND_IN = Target(Mode.COMPILE, "cuda", "sm_90")  # what a kernel's source sees in the interpreter
_DEVICE_COMPILERS = {"cuda": ("CUDA_HOME", "nvcc"), "hip": ("ROCM_HOME", "hipcc")}
# A case compiles one kernel several times on purpose, and its report tells of a failure better.
_NOISE = re.compile("in memory cache|Failed to build prim_func")
_MOST_LAUNCHES = 256  # no kernel runs without a GPU, so a call that waits for a result would never end
_TF32 = re.compile("tf32|tfloat32|TensorFloat32")


@cache
def install() -> None:
    wrap(importlib.import_module("tilelang.jit"), "cached", _cached)
    wrap(importlib.import_module("tilelang.backend.target"), "auto_detect_target", lambda _: _tvm_target())
    wrap(importlib.import_module("tilelang.cuda.target"), "_detect_torch_cuda_arch", lambda _: _cuda_arch())
    wrap(JITImpl, "__call__", _from_factory)
    wrap(JITImpl, "get_tir", _from_factory)
    for name in ("_is_lazy_style", "_build_tir_template", "get_tir"):
        wrap(JITFunc, name, _build)
    wrap(Builder, "prim_func", _building)
    wrap(JITKernel, "_compile_and_create_adapter", _count_miss)
    wrap(JITKernel, "__call__", _launch)
    wrap(AutoTuner, "run", _tune)
    for handler in logging.getLogger("tilelang").handlers:
        handler.addFilter(_is_worth_printing)


def _is_worth_printing(record: logging.LogRecord) -> bool:
    """TileLang logs to stdout, which is the kernel's."""
    return state.target is None or (record.levelno > logging.INFO and not _NOISE.search(str(record.msg)))


def _target() -> Target:
    return state.target if state.target and state.target.arch else _STAND_IN


def _cuda_arch() -> str:
    return f"sm_{get_target_arch(divmod(_target().sm or _STAND_IN.sm, 10))}"


def _tvm_target() -> Any:
    """The same with and without a GPU, since it is part of the key under which a kernel is compiled ahead."""
    is_cuda = _target().kind == "cuda"
    return tvm.target.Target(
        {"kind": "cuda", "arch": _cuda_arch()} if is_cuda else {"kind": "hip", "mcpu": _target().arch}
    )


def _has_gpu() -> bool:
    return state.target is not None and state.target.mode is Mode.GPU


def _forget_other_cases(factory: Any) -> None:
    """A factory's memory takes 1, 1.0 and True for one argument, and globals never to change."""
    if id(factory.func) not in state.met_in_case:
        state.met_in_case[id(factory.func)] = factory.func
        factory.func.p1_cache.clear()
    if id(factory) not in state.met_in_case:
        state.met_in_case[id(factory)] = factory
        factory._kernel_cache.clear()
        factory._call_form_cache.clear()


def _from_factory(original: Callable[..., Any], factory: Any, /, *args: Any, **kwargs: Any) -> Any:
    _forget_other_cases(factory)
    return original(factory, *args, **kwargs)


def _build(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with errors.compiling():
        return original(*args, **kwargs)


@contextmanager
def _building(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Iterator[Any]:
    with errors.compiling(), original(*args, **kwargs) as entered:
        yield entered


def _cached(original: Callable[..., Any], func: Any, **options: Any) -> Any:
    return _compile(original, func, options) if _has_gpu() else Unloaded(func, options, original)


def _compile(compile_or_find: Callable[..., Any], function: Any, options: dict[str, Any]) -> Any:
    launches = state.launches or Launches(_target())
    started, misses = time.perf_counter(), launches.cache_misses
    try:
        with errors.compiling(), exclusively(launches.lock_file, function.script()):
            kernel = compile_or_find(function, **options)
    except Exception as error:
        if code := errors.take_generated_code(error):
            launches.keep_generated(code, ".cu")
        raise
    finally:
        launches.compile_seconds += time.perf_counter() - started
    launches.cache_hits += launches.cache_misses == misses
    return kernel


def _count_miss(original: Callable[..., Any], *args: Any) -> Any:
    if state.launches:
        state.launches.cache_misses += 1
    return original(*args)


def _launch(original: Callable[..., Any], kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
    if state.launches:
        state.launches.count += 1
        _record(kernel.get_kernel_source(), state.launches)
    return original(kernel, *args, **kwargs)


def _record(source: str, launches: Launches) -> None:
    launches.keep_generated(source, ".cu")
    launches.uses_tf32 |= bool(_TF32.search(source))
    launches.can_hide_fills = True  # it cannot be read off the code, and another run is cheap


def _tune(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if not _has_gpu():
        raise Unsupported("TileLang's autotuner needs a GPU")
    if state.launches:
        state.launches.not_checked(
            "each config alone, of a kernel that TileLang tunes within a call", code="tuned-in-call", check="autotune"
        )
    return original(*args, **kwargs)


@dataclass
class Unloaded:
    """Stands in for a compiled kernel where there is no GPU. A launch compiles it, as deep as the run asks."""

    prim_func: Any
    options: dict[str, Any]
    compile_or_find: Callable[..., Any]
    sources: dict[Depth, str] = field(default_factory=dict)

    def __call__(self, *arguments: Any) -> Any:
        launches = state.launches
        if launches is None:
            raise Unsupported(NEEDS_A_GPU)
        launches.count += 1
        if not launches.compile_only:
            raise Unsupported(NEEDS_A_GPU)
        if launches.depth not in self.sources:
            self.sources[launches.depth] = self._source(launches)
        _record(self.sources[launches.depth], launches)
        if launches.count >= _MOST_LAUNCHES:
            raise EnoughLaunches
        return self._outputs(arguments)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or not hasattr(JITKernel, name):
            raise AttributeError(name)
        raise Unsupported(f"a TileLang kernel's {name} needs a GPU")

    def get_kernel_source(self) -> str:
        """All of TileLang's own work, which takes a tenth of the time that the device compiler does."""
        target, passes = self._target(), normalize_pass_configs(self.options["pass_configs"])
        with errors.compiling(), tvm.transform.PassContext(opt_level=3, config=passes), target:
            return str(tilelang.lower(self.prim_func, target).kernel_source)

    def _target(self) -> Any:
        chosen = self.options["target"] or tilelang.env.get_default_target()
        return tilelang.backend.target.determine_target(chosen, return_object=True)

    def _source(self, launches: Launches) -> str:
        if launches.depth is Depth.TYPE_CHECK:
            return self.get_kernel_source()
        home, compiler = _DEVICE_COMPILERS[launches.target.kind]
        if not os.path.isfile(os.path.join(getattr(tilelang.env, home), "bin", compiler)):
            launches.not_checked(
                f"that the generated code compiles: {compiler} was not found", code="no-compiler", check=COMPILE
            )
            return self.get_kernel_source()
        return str(_compile(self.compile_or_find, self.prim_func, self.options).get_kernel_source())

    def _outputs(self, arguments: tuple[Any, ...]) -> Any:
        """What `out_idx` would allocate, so that a call can go on to its next kernel."""
        function, indices = self.prim_func, self.options["out_idx"]
        buffers = [function.buffer_map.get(parameter) for parameter in function.params]
        returned = [index % len(buffers) for index in ([indices] if isinstance(indices, int) else indices or ())]
        given = (buffer for index, buffer in enumerate(buffers) if index not in returned)
        sizes = {
            str(size): actual
            for buffer, argument in zip(given, arguments, strict=True)
            if buffer is not None and isinstance(argument, torch.Tensor)
            for size, actual in zip(buffer.shape, argument.shape, strict=False)
        }
        outputs = [_like(KernelParam.from_buffer(buffers[index]), sizes) for index in returned]
        return outputs[0] if len(outputs) == 1 else outputs


def _like(parameter: Any, sizes: dict[str, int]) -> torch.Tensor:
    if unknown := [size for size in parameter.shape if not isinstance(size, int) and str(size) not in sizes]:
        raise Unsupported(f"only a launch on a GPU gives the size {unknown[0]} of a TileLang kernel's output")
    shape = [size if isinstance(size, int) else sizes[str(size)] for size in parameter.shape]
    return torch.zeros(shape, dtype=parameter.torch_dtype())
