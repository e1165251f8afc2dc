"""Finds, binds and launches Triton kernels."""

import contextvars
import inspect
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import triton
from triton.runtime import jit
from triton.runtime.autotuner import Autotuner, Heuristics

from specrun.backends import crews
from specrun.backends.protocol import Backend, Depth, Launches, Parameter
from specrun.backends.triton import (
    absent_gpu,
    autotune,
    cache_key,
    errors,
    offline,
    orders,
    refusals,
    sources,
    torch_compile,
    unloading,
)
from specrun.backends.triton.state import give_back, state
from specrun.compare.raises import Cause
from specrun.model.case import Case
from specrun.model.dtypes import DTYPES
from specrun.model.target import Mode, Target


class TritonBackend(Backend):
    needs_torch_to_compile = False

    def __init__(self) -> None:
        self._installed = False

    def before_case(self, case: Case, target: Target) -> None:
        if target.mode is Mode.INTERPRETER:
            from specrun.backends.triton.narrow import pace

            pace.begin_case(case.timeout)

    def begin_case(self, target: Target) -> dict[str, object]:
        state.in_case, state.offline = True, target.mode is Mode.COMPILE
        if not self._installed:
            self._install(target)
        # Notices about Triton's settings come once in a process: they would land on whichever case is first.
        warnings.filterwarnings("ignore", module=r"triton\.knobs")
        warnings.filterwarnings("ignore", category=RuntimeWarning, module=r"triton\.runtime\.interpreter")  # NumPy's
        triton.knobs.compilation.listener = _count_cache_use
        if state.offline:
            state.absent_gpu = offline.compile_for(target)
        return {}

    def _install(self, target: Target) -> None:
        self._installed = True
        autotune.install()
        sources.install()
        torch_compile.install(target)
        if target.mode is Mode.INTERPRETER:
            from specrun.backends.triton import interpreter

            interpreter.install()
        else:
            from specrun.backends.triton import compiling  # which is slow to import

            cache_key.install()
            compiling.install()
            unloading.install()
        if target.mode is Mode.COMPILE:
            absent_gpu.install()
        from specrun.backends.triton import trace

        trace.install(target)

    def end_case(self, module_name: str) -> None:
        state.in_case = state.offline = False
        state.absent_gpu = None
        crews.dismiss_all()
        give_back()
        state.met_in_case.clear()
        state.met_in_run.clear()
        unloading.unload_unused()
        registry = getattr(jit, "_triton_jit_function_registry", {})
        for key in [key for key in registry if key.startswith(f"{module_name}:")]:
            del registry[key]
        if pace := sys.modules.get("specrun.backends.triton.narrow.pace"):
            pace.end_case()
        if interpreter := sys.modules.get("triton.runtime.interpreter"):
            rewritten = interpreter.InterpretedFunction.rewritten_fn
            for function in [function for function in rewritten if function.__module__ == module_name]:
                del rewritten[function]

    def is_kernel(self, value: object) -> bool:
        return isinstance(value, jit.KernelInterface)

    def parameters(self, kernel: Any) -> list[Parameter]:
        """A parameter that a decorator supplies is not the spec's to bind."""
        supplied: set[str] = set()
        while not inspect.isfunction(kernel):
            if isinstance(kernel, Autotuner):
                supplied.update(name for config in kernel.configs for name in config.kwargs)
            if isinstance(kernel, Heuristics):
                supplied.update(kernel.values)
            kernel = kernel.fn
        return [parameter for parameter in super().parameters(kernel) if parameter.name not in supplied]

    def launch(
        self, kernel: Any, arguments: dict[str, Any], grid: Any, options: dict[str, Any], launches: Launches
    ) -> None:
        # Positional as far as possible, as people call kernels: pruning hooks look for positional arguments.
        named = {name: as_triton_argument(value) for name, value in arguments.items()}
        positional = []
        for name in kernel.arg_names:
            if name not in named:
                break
            positional.append(named.pop(name))
        contextvars.copy_context().run(_launch_with_allocator, kernel[grid], positional, options | named)

    def call(self, function: Callable[[Mapping[str, Any]], Any], values: dict[str, Any], launches: Launches) -> Any:
        try:
            return function(values)
        except Exception as error:
            torch_compile.require_no_launch_in_a_full_graph(error)
            raise

    @contextmanager
    def watch(self, launches: Launches) -> Iterator[None]:
        state.launches = launches
        state.ahead = orders.Book(launches) if launches.depth is Depth.COMPILE_AHEAD else None
        try:
            yield
        finally:
            book, state.ahead = state.ahead, None
            if book:
                book.fulfil()
            state.launches = None
            state.met_in_run.clear()

    def causes(self, error: BaseException) -> list[Cause]:
        return errors.causes(error)

    def is_compile_error(self, error: BaseException) -> bool:
        return errors.is_compile_error(error)

    def where(self, error: BaseException) -> tuple[str, int] | None:
        return errors.where(error)

    def emulation_limit(self, error: BaseException) -> str | None:
        return errors.interpreter_limit(error)


def as_triton_argument(value: Any) -> Any:
    """Expressions see dtypes as torch's; a kernel can use only Triton's."""
    if type(value) is tuple:
        return tuple(map(as_triton_argument, value))
    if isinstance(value, sys.modules["torch"].dtype):
        return getattr(triton.language, DTYPES[str(value).removeprefix("torch.")].in_triton.removeprefix("tl."))
    return str(value) if isinstance(value, str) else value


def _count_cache_use(*, cache_hit: bool, **_: Any) -> None:
    if state.launches:
        state.launches.cache_hits += cache_hit
        state.launches.cache_misses += not cache_hit


def _launch_with_allocator(launch: Any, positional: list[Any], named: dict[str, Any]) -> None:
    """A descriptor made in a kernel needs scratch memory, which is the launcher's to provide."""
    if not refusals.has_allocator():
        torch = sys.modules["torch"]
        triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))
    launch(*positional, **named)
