"""The interpreter's recorder. It costs little, so it listens to a case's ordinary run and needs no other."""

from collections.abc import Callable
from typing import Any

from triton._C.libtriton import ir
from triton.runtime.interpreter import GridExecutor, InterpreterBuilder

from specrun.backends.protocol import Launches
from specrun.backends.triton import addresses
from specrun.backends.triton.state import first_meeting, state, wrap
from specrun.backends.triton.trace import records
from specrun.backends.triton.trace.analysis import trace_of
from specrun.backends.triton.trace.recorder import Recorder
from specrun.backends.triton.trace.records import Op

_ACQUIRING = (ir.MEM_SEMANTIC.ACQUIRE, ir.MEM_SEMANTIC.ACQUIRE_RELEASE)
_RELEASING = (ir.MEM_SEMANTIC.RELEASE, ir.MEM_SEMANTIC.ACQUIRE_RELEASE)
_IDLE_WITH_ZERO = (ir.ATOMIC_OP.ADD, ir.ATOMIC_OP.FADD, ir.ATOMIC_OP.OR, ir.ATOMIC_OP.XOR)


_recorder: Recorder | None = None
_first_runs: dict[str | None, Launches] = {}  # of the case, by the pinned config


def install() -> None:
    wrap(GridExecutor, "__call__", _launch)
    wrap(InterpreterBuilder, "create_masked_load", _load)
    wrap(InterpreterBuilder, "create_masked_store", _store)
    wrap(InterpreterBuilder, "create_atomic_rmw", _update)
    wrap(InterpreterBuilder, "create_atomic_cas", _swap)
    wrap(InterpreterBuilder, "create_barrier", _barrier)
    for name in ("create_atomic_load", "create_atomic_store", "create_atomic_poll"):
        if hasattr(InterpreterBuilder, name):
            wrap(InterpreterBuilder, name, _as_atomic)


def _launch(original: Callable[..., None], executor: Any, /, *args: Any, **kwargs: Any) -> None:
    global _recorder
    watch = addresses.watch
    if watch and records.is_wanted(watch.launches):
        if watch.launches.traced or _is_first_run(watch.launches):
            _recorder = Recorder(watch)
        else:
            trace_of(watch.launches).needs_run = True
    recorder = _recorder
    try:
        original(executor, *args, **kwargs)
    finally:
        _recorder = None
    if recorder:
        recorder.finish()


def _is_first_run(launches: Launches) -> bool:
    """Nobody asks for the trace of a later one, with other fills or values."""
    if first_meeting(state.met_in_case, _first_runs):
        _first_runs.clear()
    return _first_runs.setdefault(launches.pinned, launches) is launches


def _load(original: Callable[..., Any], builder: Any, *args: Any, **kwargs: Any) -> Any:
    loaded = original(builder, *args, **kwargs)
    if _recorder and _recorder.atomic:
        _recorder.add(Op.ATOMIC_LOAD, loaded, loaded, **_recorder.atomic)
    elif _recorder:
        _recorder.add(Op.LOAD, loaded, loaded, is_volatile=kwargs.get("is_volatile", args[-1]) is True)
    return loaded


def _store(original: Callable[..., None], builder: Any, pointers: Any, value: Any, *args: Any) -> None:
    original(builder, pointers, value, *args)
    if _recorder:
        _recorder.add(Op.ATOMIC_STORE if _recorder.atomic else Op.STORE, value, **(_recorder.atomic or {}))


def _update(original: Callable[..., Any], builder: Any, *args: Any) -> Any:
    old = original(builder, *args)
    operation, _, value, _, sem, scope = args
    if _recorder:
        _recorder.add(Op.ATOMIC_UPDATE, value, old, zero_is_idle=operation in _IDLE_WITH_ZERO, **_traits(sem, scope))
    return old


def _swap(original: Callable[..., Any], builder: Any, *args: Any) -> Any:
    old = original(builder, *args)
    _, _, value, sem, scope = args
    if _recorder:
        _recorder.add(Op.ATOMIC_UPDATE, value, old, **_traits(sem, scope))
    return old


def _as_atomic(original: Callable[..., Any], builder: Any, *args: Any) -> Any:
    if _recorder is None:
        return original(builder, *args)
    _recorder.atomic = _traits(*args[-2:])
    try:
        return original(builder, *args)
    finally:
        _recorder.atomic = None


def _barrier(original: Callable[..., None], builder: Any) -> None:
    original(builder)
    if _recorder:
        _recorder.pass_barrier()


def _traits(sem: Any, scope: Any) -> dict[str, Any]:
    return {"acquires": sem in _ACQUIRING, "releases": sem in _RELEASING, "is_local": scope == ir.MEM_SYNC_SCOPE.CTA}
