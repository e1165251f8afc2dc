"""Makes an intercepted launch again on other tensors. Its tuners and hooks learn nothing of it."""

import copy
import inspect
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import torch
import triton
from triton.runtime.autotuner import Autotuner, Heuristics

from specrun.backends import compile_workers, switches
from specrun.backends.launch import Launch
from specrun.backends.protocol import Launches
from specrun.backends.triton import binaries, bounds, hooks, settings  # noqa: F401  (`settings` tells `switches` of Triton's)
from specrun.backends.triton.arguments import Substitute, map_leaves
from specrun.backends.triton.backend import TritonBackend
from specrun.backends.triton.precompiling import CompileQueue
from specrun.backends.triton.trace import compiled as recorder
from specrun.backends.triton.trace.launch import leading_to_memory
from specrun.backends.wrapping import replaced
from specrun.model.checks import Level
from specrun.model.signals import Unsupported
from specrun.model.target import GPU, INTERPRETER, Target

BACKEND = TritonBackend()
# Such a kernel would follow the addresses out of the copies, and into the program's own memory.
_FORGES = "it makes pointers from integers that could not all be traced to tensors"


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


def has_hooks(launch: Launch) -> bool:
    """Whether something runs before each launch that a replay leaves out, and that may write to its tensors."""
    return bool(launch.layers[-1].pre_run_hooks) and not launch.is_handle


def has_bare_addresses(launch: Launch) -> bool:
    """A compiled kernel takes an integer for a pointer too. A replay would then work on the program's own memory."""
    kinds = tuple(launch.kernel.src.signature.values()) if launch.is_handle else ()
    return any(isinstance(each, int) and each for each in leading_to_memory(kinds, launch.args))


def configs_of(launch: Launch) -> list[Any]:
    """Those that its tuner may choose among; `[None]` if it has none."""
    named = dict(launch.kwargs)
    for layer in launch.layers:
        if isinstance(layer, Heuristics):
            for name, heuristic in layer.values.items():
                named[name] = heuristic(dict(zip(layer.arg_names, launch.args, strict=False)) | named)
        if isinstance(layer, Autotuner):
            tuner = copy.copy(layer)
            tuner.nargs = dict(zip(tuner.arg_names, launch.args, strict=False))
            given = named | {"grid": launch.grid, "warmup": False}
            return list(tuner.prune_configs(given) if tuner.configs[1:] else tuner.configs)
    return [None]


def compile_configs(launch: Launch, level: Level) -> None:
    """Puts its tuner's configs and their traced binaries into Triton's cache, on all cores. It launches nothing."""
    kernel, lock_file = launch.layers[-1], os.path.join(triton.knobs.cache.dir, "specrun.lock")
    queue = CompileQueue(Launches(target_of(is_interpreted=False), level=level, lock_file=lock_file))
    kernel.cache_key  # noqa: B018  (if this raises, Triton keeps a placeholder and never raises again)
    # Whatever goes wrong here goes wrong again in the replay, which reports it.
    with suppress(Exception), replaced(kernel, "pre_run_hooks", []):
        os.makedirs(triton.knobs.cache.dir, exist_ok=True)
        positional = replace(launch, kwargs={}).arguments
        with replaced(kernel, "_do_compile", partial(queue.note, kernel)):
            for config in configs_of(launch):
                supplied = replace(launch, config=config).supplied()
                named = {name: value for name, value in supplied.items() if name not in positional}
                queue.take(type(kernel).run, kernel, launch.args, launch.grid, named)
        if workers := queue.start_workers():
            try:
                workers.wait()
            finally:
                compile_workers.dismiss_all()


def describe_config(config: Any) -> str:
    shown = {**config.kwargs, "num_warps": config.num_warps, "num_stages": config.num_stages}
    return " ".join(f"{name}={value}" for name, value in shown.items())


class Replay:
    """Of one launch under one config."""

    def __init__(self, launch: Launch, config: Any, *, may_forge: bool) -> None:
        """`may_forge`: the addresses that the kernel is given as integers will lead into the other tensors too."""
        self._launch, self._may_forge = replace(launch, config=config), may_forge
        self.grid: tuple[int, ...] = ()

    def run(self, swap: Substitute, launches: Launches) -> None:
        """`swap` gives what to use for each argument, or each item of one."""
        launch, kernel = self._launch, self._launch.layers[-1]
        positional = replace(launch, kwargs={}).arguments
        args = [map_leaves(swap, name, value) for name, value in positional.items()]
        if not launch.is_handle and len(args) > launch.function.__code__.co_argcount:
            args += args.pop()  # `*args`
        given = {name: map_leaves(swap, name, value) for name, value in launch.kwargs.items()}
        supplied = replace(launch, args=tuple(args), kwargs=given).supplied(with_hooks=True)
        named = {name: value for name, value in supplied.items() if name not in positional}
        values = dict(zip(positional, args, strict=True)) if launch.is_handle else _bound(launch, args, named)
        sizes = launch.grid(dict(values)) if callable(launch.grid) else launch.grid
        self.grid = (*map(int, sizes), 1, 1)[:3]
        with replaced(kernel, "pre_run_hooks", []):
            if launch.is_interpreted:
                with _interpreting(launches):
                    copy.copy(kernel).run(*args, grid=self.grid, warmup=False, **named)
                return
            BACKEND.test_hooks(launches.target)
            # Not by a copy: the program's own launch needs what Triton notes in a kernel as it compiles it.
            compiled = launch.kernel if launch.is_handle else kernel.run(*args, grid=self.grid, warmup=True, **named)
        self._run_compiled(compiled, list(values.values()), launches)

    def _run_compiled(self, compiled: Any, values: list[Any], launches: Launches) -> None:
        binaries.record(compiled, launches)
        binary = recorder.kept_binary(compiled)
        if not self._may_forge and "ttgir" in compiled.asm and binary.forges_pointers:
            raise Unsupported(_FORGES, "forged-pointers")
        driver, launcher = triton.runtime.driver.active, compiled.run
        stream = driver.get_current_stream(driver.get_current_device())
        no_hooks = (None, None, None)
        arguments = (*self.grid, stream, compiled.function, compiled.packed_metadata, *no_hooks, *values)
        if not (launches.traced and "ptx" in compiled.asm):
            launcher(*arguments)
            return
        recorder.run_traced(recorder.planned(binary, launches, arguments), launcher, arguments)


def _bound(launch: Launch, args: list[Any], named: dict[str, Any]) -> dict[str, Any]:
    """A value for each parameter, in their order."""
    signature = inspect.signature(launch.function)
    bound = signature.bind(*args, **{name: value for name, value in named.items() if name in signature.parameters})
    bound.apply_defaults()
    return dict(bound.arguments)


@contextmanager
def _interpreting(launches: Launches) -> Iterator[None]:
    """The interpreter as a case has it. The test's own launches get it back as it was."""
    with hooks.active(hooks.REPLAY), switches.kept(), warnings.catch_warnings():
        try:
            BACKEND.begin_case(launches.target)
            with BACKEND.watch(launches):
                yield
        finally:
            BACKEND.end_case("")


def refuse_forging(original: Callable[..., Any], builder: Any, integers: Any, to: Any) -> Any:
    """Unless they lead into the copies, or into their guard zones."""
    addresses = np.asarray(integers.data).astype(np.int64)
    if not bounds.current or not bounds.current.are_guarded(addresses[addresses != 0]).all():
        raise Unsupported(_FORGES, "forged-pointers")
    return original(builder, integers, to)


def refuse_table(original: Callable[..., Any], builder: Any, source: Any, to: Any) -> Any:
    if to.scalar.is_ptr() and to.scalar.element_ty.is_ptr():
        raise Unsupported(_FORGES, "forged-pointers")
    return original(builder, source, to)
