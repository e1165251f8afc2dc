"""Sees every compiled launch: records it, keeps cases apart, and stops short of the device where there is none."""

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from functools import lru_cache, partial
from typing import Any

from triton.compiler.errors import CompilationError

from specrun.backends.launch import Launch, shown
from specrun.backends.locks import exclusively
from specrun.backends.protocol import Depth, Launches
from specrun.backends.triton import binaries, dry_launch, errors, precompiling, roundings, type_check
from specrun.backends.triton.dry_launch import Handle
from specrun.backends.triton.state import borrow, first_meeting, in_the_compiler, state
from specrun.model.signals import EnoughLaunches
from specrun.util.progress import doing

# Operations that choose between values or sum them up, and so can drop a NaN, or the one integer in a guard zone.
_CHOOSES = re.compile(r"arith\.(?:max|min|select|cmpf)|tt\.(?:atomic_rmw|atomic_cas|clampf|dot|reduce|scan|histogram)")
_FIRST_ARGUMENT = 9  # a launcher takes the grid, the stream, the function, metadata and hooks first


def run(original: Callable[..., Any], function: Any, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
    if borrow(function):
        # In memory the constants 1, 1.0 and True share a binary, and globals are taken never to change.
        function.device_caches = defaultdict(function.create_binder)
        function.hash = None
    if warmup:
        return _run(original, function, args, grid, True, kwargs)
    with shown(launch := Launch(function, grid, args, kwargs)):
        return _run(original, function, args, grid, launch.left_out, kwargs)


def _run(original: Callable[..., Any], function: Any, args: Any, grid: Any, warmup: bool, kwargs: Any) -> Any:
    if queue := state.queue or (None if warmup else state.ahead):
        with queue.open():
            queue.take(original, function, args, grid, kwargs)
        return Handle(function, kwargs)
    before, state.in_jit_launch = state.in_jit_launch, True
    try:
        return _run_watched(original, function, args, grid, warmup, kwargs)
    finally:
        state.in_jit_launch = before


def _run_watched(original: Callable[..., Any], function: Any, args: Any, grid: Any, warmup: bool, kwargs: Any) -> Any:
    launches = state.launches
    if launches is None:
        return original(function, *args, grid=grid, warmup=warmup or state.offline, **kwargs)
    launches.count += not warmup
    if launches.depth in (Depth.COMPILE, Depth.TYPE_CHECK):
        with errors.as_compile_errors():  # no device is asked, so what is raised is Triton's refusal of the launch
            kernel = original(function, *args, grid=grid, warmup=True, **kwargs)
            if kernel is not None and not warmup:
                dry_launch.check_scratch(kernel)
    else:
        kernel = original(function, *args, grid=grid, warmup=warmup or launches.compile_only, **kwargs)
    if launches.depth is Depth.COMPILE and not warmup:
        if kernel is not None:
            dry_launch.check_resources(kernel, launches)
        _check_grid(launches, function, grid, args, kwargs)
    if kernel is not None:
        _record(kernel, launches)
    if not warmup:
        _stop_at_the_limit(launches)
    return Handle(function, kwargs) if warmup and kernel is None and launches.compile_only else kernel


def _record(kernel: Any, launches: Launches) -> None:
    if first_meeting(state.met_in_run, kernel.metadata):
        binaries.record(kernel, launches)
    if launches.active_config is None and first_meeting(state.met_in_run, kernel.asm):
        record_kernel(kernel, launches)


def _stop_at_the_limit(launches: Launches) -> None:
    if launches.limit is not None and launches.count >= launches.limit:
        raise EnoughLaunches


def handle(original: Callable[..., Any], kernel: Any, grid: Any) -> Any:
    """With no device there is nothing to load the binary into."""
    return lambda *args, stream=None: _launch_by_handle(kernel, grid, args, lambda: None)


def launcher(original: Callable[[Any], Any], kernel: Any) -> Any:
    """A compiled kernel launches without `JITFunction.run`."""
    return partial(_launch, kernel, original(kernel))


def _launch(kernel: Any, launcher: Callable[..., None], *arguments: Any, **named: Any) -> None:
    if state.in_jit_launch or not state.in_case:  # the user may have kept this launcher
        return launcher(*arguments, **named)
    return _launch_by_handle(kernel, arguments[:3], arguments[_FIRST_ARGUMENT:], partial(launcher, *arguments, **named))


def _launch_by_handle(kernel: Any, grid: Any, args: Any, make: Callable[[], None]) -> None:
    launch = Launch(kernel, grid, args, {})
    with shown(launch) if hasattr(kernel.src, "fn") else nullcontext():  # one that was compiled from IR has none
        if launch.left_out:
            return
        if launches := state.launches:
            launches.count += 1
            if launches.depth is Depth.COMPILE:
                dry_launch.check_resources(kernel, launches)
            _record(kernel, launches)
            _stop_at_the_limit(launches)
        make()


def _check_grid(launches: Launches, function: Any, grid: Any, args: Any, kwargs: Any) -> None:
    if callable(grid):
        *_, bind = function.device_caches[0]
        grid = grid(bind(*args, **kwargs)[0])
    # A later launch's sizes may come from what an earlier one should have written.
    dry_launch.checked_grid(grid, limited=launches.target.kind == "cuda" and launches.count == 1)


def record_kernel(kernel: Any, launches: Launches) -> None:
    launches.ir.append(
        {stage: text for stage, text in kernel.asm.items() if isinstance(text, str) and stage != "source"}
    )
    ttir = kernel.asm.get("ttir")
    launches.can_hide_fills |= ttir is None or _chooses(ttir)
    launches.roundings.add(roundings.roundings_in(ttir or "", kernel.asm.get("source", ttir) or ""))
    launches.roundings.unseen |= ttir is None
    launches.uses_tf32 |= ttir is None or "tf32" in launches.roundings.dots


@lru_cache(maxsize=256)  # each run of a case asks again
def _chooses(ttir: str) -> bool:
    return bool(_CHOOSES.search(ttir))


def do_compile(original: Callable[..., Any], function: Any, key: str, *arguments: Any, **named: Any) -> Any:
    launches = state.launches
    if state.queue:
        return state.queue.note(function, key, *arguments)
    if launches is None:
        with in_the_compiler():
            return original(function, key, *arguments, **named)
    with launches.compiling(), in_the_compiler(), errors.as_compile_errors(), doing(f"compiling {function.__name__}"):
        if launches.depth is Depth.TYPE_CHECK:
            text = _first_ir(function, *arguments, **named)
            # Only the whole compiler knows whether such a kernel needs the allocator that it lacks.
            if "tt.make_tensor_descriptor" not in text or dry_launch.has_allocator():
                return None
        with exclusively(launches.lock_file, precompiling.lock_of(function, key)):
            return original(function, key, *arguments, **named)


def _first_ir(
    function: Any, signature: Any, device: Any, constexprs: Any, options: Any, attrs: Any, warmup: bool
) -> str:
    _, _, target, backend, _ = function.device_caches[device]
    source = function.ASTSource(function, signature, constexprs, attrs)
    return type_check.first_ir(source, target, backend, options)


def visit(original: Callable[..., Any], generator: Any, node: Any) -> Any:
    """A `CompilationError` knows its line within a function, but not which file the function is in."""
    try:
        return original(generator, node)
    except CompilationError as error:
        if not hasattr(error, "specrun_place") and hasattr(error.node, "lineno"):
            error.specrun_place = (generator.file_name, generator.begin_line + error.node.lineno)
        raise
