"""Makes an intercepted launch again on other tensors. Its tuners and hooks learn nothing of it."""

import copy
import inspect
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

import torch
import triton
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.autotuner import Autotuner, Heuristics
from triton.runtime.errors import OutOfResources, PTXASError

from specrun.backends import switches
from specrun.backends.protocol import Launches
from specrun.backends.triton import errors, settings  # noqa: F401  (`settings` tells `switches` of Triton's)
from specrun.backends.triton.backend import TritonBackend
from specrun.backends.triton.intercepting import Intercepted
from specrun.backends.triton.trace import records
from specrun.backends.triton.trace.launch import Launch
from specrun.backends.triton.trace.twins import Twin
from specrun.backends.wrapping import patches_lifted_afterwards, replaced, wrap_while
from specrun.model.signals import Unsupported
from specrun.model.target import GPU, INTERPRETER, Target

BACKEND = TritonBackend()
# Such a kernel would follow the addresses in an integer tensor out of the copies, and into the test's own tensors.
_FORGES = "it makes pointers from integers, which would lead out of the copies of its arguments"
_FORGING_IR = re.compile(r"tt\.int_to_ptr|!tt\.ptr<!tt\.ptr")
_twin_of = lru_cache(maxsize=512)(Twin)


def current_target() -> Target:
    return target_of(triton.knobs.runtime.interpret or not torch.cuda.is_available())


@cache
def target_of(is_interpreted: bool) -> Target:
    versions: dict[str, Any] = {"triton": triton.__version__, "torch": str(torch.__version__)}
    if is_interpreted:
        return replace(INTERPRETER, **versions)
    found = triton.runtime.driver.active.get_current_target()
    arch = f"sm_{found.arch}" if found.backend == "cuda" else str(found.arch)
    device, gpus = torch.cuda.get_device_name(), torch.cuda.device_count()
    return replace(GPU, kind=found.backend, arch=arch, device=device, gpus=gpus, **versions)


def map_tensors(function: Callable[[str, torch.Tensor], Any], name: str, value: Any) -> Any:
    """An argument with each of its tensors replaced. `function` gets the tensor's name too, such as `pair[0]`."""
    if isinstance(value, torch.Tensor):
        return function(name, value)
    if isinstance(value, tuple):
        items = (map_tensors(function, f"{name}[{index}]", item) for index, item in enumerate(value))
        return getattr(value, "_make", tuple)(items)
    if isinstance(getattr(value, "base", None), torch.Tensor):  # a descriptor, or a reinterpreted tensor
        holder = copy.copy(value)
        vars(holder).update({key: list(each) for key, each in vars(value).items() if isinstance(each, list)})
        holder.base = function(name, value.base)
        if hasattr(holder, "data"):
            holder.data = holder.base
        return holder
    if hasattr(value, "data_ptr"):
        raise Unsupported(f"its argument {name} is no tensor of torch's, and cannot be copied")
    return value


def tuner_of(launch: Intercepted) -> Any:
    return next((layer for layer in launch.layers if isinstance(layer, Autotuner)), None)


def has_hooks(launch: Intercepted) -> bool:
    """Whether something runs before each launch that a replay leaves out, and that may write to its tensors."""
    return bool(launch.layers[-1].pre_run_hooks) and not launch.is_handle


def configs_of(launch: Intercepted) -> list[Any]:
    """The config that the launch has just used, then the others that its tuner could have chosen; else `[None]`."""
    named = dict(launch.kwargs)
    for layer in launch.layers:
        if isinstance(layer, Heuristics):
            _apply_heuristics(layer, launch.args, named)
        if isinstance(layer, Autotuner):
            tuner = copy.copy(layer)
            tuner.nargs = dict(zip(tuner.arg_names, launch.args, strict=False))
            others = tuner.prune_configs(named | {"grid": launch.grid, "warmup": False}) if tuner.configs[1:] else ()
            used = tuner.best_config
            return [used, *(each for each in others if each.all_kwargs() != used.all_kwargs())]
    return [None]


def describe_config(config: Any) -> str:
    shown = {**config.kwargs, "num_warps": config.num_warps, "num_stages": config.num_stages}
    return " ".join(f"{name}={value}" for name, value in shown.items())


def is_unusable(error: BaseException) -> bool:
    """Whether a tuner passes over a config that raises this."""
    unusable = (OutOfResources, CompileTimeAssertionFailure, PTXASError)
    return isinstance(error, unusable) or errors.is_interpreted_static_assert(error)


class Replay:
    """Of one launch under one config."""

    def __init__(self, launch: Intercepted, config: Any) -> None:
        self._launch, self._config = launch, config
        self._counts: dict[int, dict[Any, float]] = {}  # by the most records, what the twin has learnt of its trace
        self.grid: tuple[int, ...] = ()

    def run(self, swap: Callable[[str, torch.Tensor], Any], launches: Launches, most_records: int) -> None:
        """`swap` gives the tensor to be used for each of the launch's. `most_records` bounds a GPU's trace."""
        launch, kernel = self._launch, copy.copy(self._launch.layers[-1])
        kernel.pre_run_hooks = []
        args = [map_tensors(swap, name, value) for name, value in zip(kernel.arg_names, launch.args, strict=False)]
        named = self._supplied(args, {name: map_tensors(swap, name, value) for name, value in launch.kwargs.items()})
        bound = inspect.signature(launch.function).bind(*args, **{k: named[k] for k in named if k in kernel.arg_names})
        bound.apply_defaults()
        sizes = launch.grid(dict(bound.arguments)) if callable(launch.grid) else launch.grid
        self.grid = (*map(int, sizes), 1, 1)[:3]
        if launch.is_interpreted:
            with _interpreting(launches):
                kernel.run(*args, grid=self.grid, warmup=False, **named)
        else:
            compiled = launch.kernel if launch.is_handle else kernel.run(*args, grid=self.grid, warmup=True, **named)
            self._run_compiled(compiled, list(bound.arguments.values()), launches, most_records)

    def _supplied(self, args: list[Any], named: dict[str, Any]) -> dict[str, Any]:
        """With what the decorators add."""
        tuner = tuner_of(self._launch)
        for layer in self._launch.layers:
            if isinstance(layer, Heuristics):
                _apply_heuristics(layer, args, named)
            if isinstance(layer, Autotuner):
                config = self._config if layer is tuner else layer.best_config
                named |= config.all_kwargs()
                if config.pre_hook:  # part of the config: it may clear an output, or shape a descriptor
                    config.pre_hook(dict(zip(layer.arg_names, args, strict=False)) | named)
        return named

    def _run_compiled(self, compiled: Any, values: list[Any], launches: Launches, most_records: int) -> None:
        if _FORGING_IR.search(compiled.asm.get("ttgir", "")):
            raise Unsupported(_FORGES)
        driver, launcher = triton.runtime.driver.active, compiled.run
        stream = driver.get_current_stream(driver.get_current_device())
        no_hooks = (None, None, None)
        arguments = (*self.grid, stream, compiled.function, compiled.packed_metadata, *no_hooks, *values)
        if not (launches.traced and "ptx" in compiled.asm):
            launcher(*arguments)
            return
        twin = _twin_of(compiled)
        twin.counts = self._counts.setdefault(most_records, {})
        with ExitStack() as stack:
            stack.enter_context(replaced(records, "MOST_RECORDS", most_records))
            for hook in ("kernel_load_start_hook", "kernel_load_end_hook"):
                stack.enter_context(replaced(triton.knobs.runtime, hook, None))
            Launch(compiled, twin, launches, arguments).trace(launcher)


def _apply_heuristics(layer: Any, args: Any, named: dict[str, Any]) -> None:
    for name, heuristic in layer.values.items():
        named[name] = heuristic(dict(zip(layer.arg_names, args, strict=False)) | named)


@contextmanager
def _interpreting(launches: Launches) -> Iterator[None]:
    """The interpreter as a case has it. The test's own launches get it back as it was."""
    with patches_lifted_afterwards("audit"), switches.kept(), warnings.catch_warnings():
        try:
            BACKEND.begin_case(launches.target)
            _refuse_forged_pointers()
            with BACKEND.watch(launches):
                yield
        finally:
            BACKEND.end_case("")


@cache
def _refuse_forged_pointers() -> None:
    from triton.runtime.interpreter import InterpreterBuilder

    def refuse(*_: Any) -> None:
        raise Unsupported(_FORGES)

    def cast(original: Callable[..., Any], builder: Any, source: Any, to: Any) -> Any:
        is_to_table = to.scalar.is_ptr() and to.scalar.element_ty.is_ptr()
        return refuse() if is_to_table else original(builder, source, to)

    wrap_while(lambda: True, InterpreterBuilder, "create_int_to_ptr", refuse)
    wrap_while(lambda: True, InterpreterBuilder, "create_bitcast", cast)
