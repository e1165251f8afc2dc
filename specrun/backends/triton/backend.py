"""Finds, binds and launches Triton kernels."""

import contextvars
import inspect
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import triton
from triton.runtime import jit
from triton.runtime.autotuner import Autotuner, Heuristics

from specrun.backends import compile_workers, switches
from specrun.backends.protocol import Backend, Depth, Launches, Parameter
from specrun.backends.triton import (
    devices,
    dry_launch,
    errors,
    hooks,
    planted_copy,
    precompiling,
    settings,  # noqa: F401  (it tells `switches` of Triton's)
    unloading,
)
from specrun.backends.triton.self_test import require_sound_hooks
from specrun.backends.triton.state import first_meeting, give_back, state
from specrun.compare.raises import Cause
from specrun.model.backends import BUILT_IN
from specrun.model.case import Case
from specrun.model.checks import Level
from specrun.model.dtypes import DTYPES
from specrun.model.target import Mode, Target

_tested: set[Target] = set()


class TritonBackend(Backend):
    needs_torch_to_compile = False
    launches_on_torchs_stream = True
    abilities = BUILT_IN["triton"].abilities

    def __init__(self) -> None:
        self._hooks = ExitStack()

    def before_case(self, case: Case, target: Target) -> None:
        self.test_hooks(target)  # now, so that it takes none of the case's time
        if target.mode is Mode.INTERPRETER:
            from specrun.backends.triton.narrow import pace

            pace.begin_case(case.timeout)

    def test_hooks(self, target: Target) -> None:
        """Outside a case, once in a process. Raises `LostHook`."""
        if target in _tested:
            return
        with switches.kept(), warnings.catch_warnings():
            try:
                self.begin_case(target)
                require_sound_hooks(target)
            finally:
                self.end_case("")
        _tested.add(target)

    def compile_self_test(self, target: Target, lock_file: str) -> None:
        """Outside a case. With an empty cache, every runner's first case would wait for this compiling."""
        launches = Launches(target, Depth.COMPILE_AHEAD, lock_file=lock_file, level=Level.THOROUGH)
        try:
            self.begin_case(target)
            with self.watch(launches):
                planted_copy.launch_on_stand_ins()
        finally:
            self.end_case("")

    def begin_case(self, target: Target) -> dict[str, object]:
        self._hooks.close()
        self._hooks.enter_context(hooks.active(hooks.CONDITIONS[target.mode]))
        state.in_case, state.offline = True, target.mode is Mode.COMPILE
        # Notices about Triton's settings come once in a process: they would land on whichever case is first.
        warnings.filterwarnings("ignore", module=r"triton\.knobs")
        warnings.filterwarnings("ignore", category=RuntimeWarning, module=r"triton\.runtime\.interpreter")  # NumPy's
        triton.knobs.compilation.listener = _count_cache_use
        if target.mode is not Mode.GPU:
            state.absent_gpu = devices.stand_in(target)
        return {}

    def loading(self) -> AbstractContextManager[object]:
        return _as_if_on_a_gpu()

    def end_case(self, module_name: str) -> None:
        state.in_case = state.offline = False
        state.absent_gpu, state.stood_in_for = None, ""
        compile_workers.dismiss_all()
        give_back()
        state.met_in_case.clear()
        state.met_in_run.clear()
        unloading.unload_unused()
        registry = getattr(jit, "_triton_jit_function_registry", {})
        for key in [key for key in registry if key.startswith(f"{module_name}:")]:
            del registry[key]
        if pace := sys.modules.get("specrun.backends.triton.narrow.pace"):
            pace.end_case()
        if interpreter := sys.modules.get("specrun.backends.triton.interpreter"):
            rewritten = interpreter.rewritten
            for function in [function for function in rewritten if function.__module__ == module_name]:
                del rewritten[function]
        self._hooks.close()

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
        named = [parameter for parameter in super().parameters(kernel) if parameter.name not in supplied]
        if star := star_parameter(kernel):  # it takes a tuple
            named.insert(kernel.__code__.co_argcount, Parameter(star, required=False))
        return named

    def launch(
        self, kernel: Any, arguments: dict[str, Any], grid: Any, options: dict[str, Any], launches: Launches
    ) -> None:
        # Positional as far as possible, as people call kernels: pruning hooks look for positional arguments.
        named = {name: as_triton_argument(value) for name, value in arguments.items()}
        positional = []
        for name in kernel.arg_names:
            if name not in named:
                break
            if name == star_parameter(kernel):
                positional += named.pop(name)
                break
            positional.append(named.pop(name))
        contextvars.copy_context().run(_launch_with_allocator, kernel[grid], positional, options | named)

    def call(self, function: Callable[[Mapping[str, Any]], Any], values: dict[str, Any], launches: Launches) -> Any:
        try:
            return function(values)
        except Exception as error:
            from specrun.backends.triton import torch_compile  # which needs torch

            torch_compile.require_no_launch_in_a_full_graph(error)
            raise

    @contextmanager
    def watch(self, launches: Launches) -> Iterator[None]:
        # A case's own code may have changed Triton: its setup before the first run, or its call during that run.
        # Swapped text would reach the planted kernels, and such a case has run without it before.
        is_tested = (
            first_meeting(state.met_in_case, self) and launches.depth is not Depth.COMPILE_AHEAD and not state.variant
        )
        if is_tested:
            require_sound_hooks(launches.target)
        state.launches = launches
        state.ahead = precompiling.CompileQueue(launches) if launches.depth is Depth.COMPILE_AHEAD else None
        try:
            with hooks.active(hooks.WIDE) if launches.widening else nullcontext(), _as_if_on_a_gpu():
                yield
            if is_tested:
                require_sound_hooks(launches.target)
        finally:
            queue, state.ahead = state.ahead, None
            if queue:
                queue.compile_all()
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


def star_parameter(kernel: Any) -> str | None:
    """The name of its `*args`, if it has any."""
    while not inspect.isfunction(kernel):
        kernel = kernel.fn
    code = kernel.__code__
    return code.co_varnames[code.co_argcount + code.co_kwonlyargcount] if code.co_flags & inspect.CO_VARARGS else None


def as_triton_argument(value: Any) -> Any:
    """Expressions see dtypes as torch's; a kernel can use only Triton's."""
    if type(value) is tuple:
        return tuple(map(as_triton_argument, value))
    if isinstance(value, sys.modules["torch"].dtype):
        return getattr(triton.language, DTYPES[str(value).removeprefix("torch.")].in_triton.removeprefix("tl."))
    return str(value) if isinstance(value, str) else value


def _as_if_on_a_gpu() -> AbstractContextManager[object]:
    absent_gpu = sys.modules.get("specrun.backends.triton.absent_gpu")  # not loaded where torch is a stand-in
    return absent_gpu.pretending() if absent_gpu and state.absent_gpu else nullcontext()


def _count_cache_use(*, cache_hit: bool, **_: Any) -> None:
    if state.launches:
        state.launches.cache_hits += cache_hit
        state.launches.cache_misses += not cache_hit


def _launch_with_allocator(launch: Any, positional: list[Any], named: dict[str, Any]) -> None:
    """A descriptor made in a kernel needs scratch memory, which is the launcher's to provide."""
    if not dry_launch.has_allocator():
        torch = sys.modules["torch"]
        triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))
    launch(*positional, **named)
