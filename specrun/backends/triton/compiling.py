"""Sees every compiled launch: records it, keeps cases apart, and stops short of the device where there is none."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from triton.compiler.code_generator import CodeGenerator
from triton.compiler.errors import CompilationError
from triton.runtime.jit import JITFunction

from specrun.backends import launch_log
from specrun.backends.locks import exclusively
from specrun.backends.protocol import Depth, Launches
from specrun.backends.triton import errors, launchers, type_check
from specrun.backends.triton.state import first_meeting, state, wrap
from specrun.model.signals import EnoughLaunches

# Operations that choose between values, and so can drop a NaN, or the one integer in a guard zone.
_CHOOSES = re.compile(r"arith\.(?:max|min|select|cmpf)|tt\.(?:atomic_rmw|atomic_cas|clampf|reduce|scan|histogram)")
_TF32 = re.compile(r"inputPrecision = tf32\b[^\n]*: tensor<[\dx]+xf32>")


def install() -> None:
    wrap(JITFunction, "run", _run)
    wrap(JITFunction, "_do_compile", _compile)
    wrap(CodeGenerator, "visit", _visit)


def _run(original: Callable[..., Any], function: Any, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
    if first_meeting(state.met_in_case, function):
        # In memory the constants 1, 1.0 and True share a binary, and globals are taken never to change.
        function.device_caches.clear()
        function.hash = None
    launch_log.note(function, args, kwargs)
    launches = state.launches
    if launches is None:
        return original(function, *args, grid=grid, warmup=warmup or state.offline, **kwargs)
    launches.count += not warmup
    kernel = original(function, *args, grid=grid, warmup=warmup or launches.compile_only, **kwargs)
    if kernel is not None and first_meeting(state.met_in_run, kernel) and launches.depth is Depth.COMPILE_AHEAD:
        with suppress(Exception):  # no compiler or no driver here: the process that needs it will say so
            launchers.build_ahead(kernel, launches)
    if kernel is not None and launches.active_config is None and first_meeting(state.met_in_run, kernel.asm):
        record_kernel(kernel, launches)
    if launches.limit is not None and launches.count >= launches.limit:
        raise EnoughLaunches
    return kernel


def record_kernel(kernel: Any, launches: Launches) -> None:
    launches.ir.append(
        {stage: text for stage, text in kernel.asm.items() if isinstance(text, str) and stage != "source"}
    )
    ttir = kernel.asm.get("ttir")
    launches.can_hide_fills |= ttir is None or bool(_CHOOSES.search(ttir))
    launches.uses_tf32 |= ttir is None or bool(_TF32.search(ttir))


def _compile(original: Callable[..., Any], function: Any, key: str, *arguments: Any, **named: Any) -> Any:
    launches = state.launches
    if launches is None:
        return original(function, key, *arguments, **named)
    started = time.perf_counter()
    try:
        if launches.depth is Depth.TYPE_CHECK:
            return _type_check(launches, function, *arguments, **named)
        with exclusively(launches.lock_file, f"{function.__module__}{function.cache_key}{key}"):
            return original(function, key, *arguments, **named)
    except Exception as error:
        errors.mark_as_compile_error(error)
        raise
    finally:
        launches.compile_seconds += time.perf_counter() - started


def _type_check(
    launches: Launches,
    function: Any,
    signature: Any,
    device: Any,
    constexprs: Any,
    options: Any,
    attrs: Any,
    warmup: bool,
) -> None:
    _, _, target, backend, _ = function.device_caches[device]
    source = function.ASTSource(function, signature, constexprs, attrs)
    launches.uses_tf32 |= bool(_TF32.search(type_check.first_ir(source, target, backend, options)))


def _visit(original: Callable[..., Any], generator: Any, node: Any) -> Any:
    """A `CompilationError` knows its line within a function, but not which file the function is in."""
    try:
        return original(generator, node)
    except CompilationError as error:
        if not hasattr(error, "specrun_place") and hasattr(error.node, "lineno"):
            error.specrun_place = (generator.file_name, generator.begin_line + error.node.lineno)
        raise


def count_cache_use(*, cache_hit: bool, **_: Any) -> None:
    if state.launches:
        state.launches.cache_hits += cache_hit
        state.launches.cache_misses += not cache_hit
