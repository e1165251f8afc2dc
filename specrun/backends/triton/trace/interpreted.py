"""The interpreter's recorder. It costs little, so it listens to a case's ordinary run and needs no other."""

import dis
from collections.abc import Callable
from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np
from triton._C.libtriton import ir
from triton.runtime.interpreter import GridExecutor, InterpreterBuilder, interpreter_builder

from specrun.backends.protocol import Launches
from specrun.backends.triton import addresses
from specrun.backends.triton.addresses import Touch, Watch
from specrun.backends.triton.extents import Extent
from specrun.backends.triton.state import first_meeting, state, wrap
from specrun.backends.triton.trace import records
from specrun.backends.triton.trace.analysis import Analysis, trace_of, unknown_memory
from specrun.backends.triton.trace.logs import Entry, Log
from specrun.backends.triton.trace.ordering import TooManyAtomicsError
from specrun.backends.triton.trace.records import EPOCH_SHIFT, WIDEST, Array, Op, Site, Sites

_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
_ACQUIRING = (ir.MEM_SEMANTIC.ACQUIRE, ir.MEM_SEMANTIC.ACQUIRE_RELEASE)
_RELEASING = (ir.MEM_SEMANTIC.RELEASE, ir.MEM_SEMANTIC.ACQUIRE_RELEASE)
_IDLE_WITH_ZERO = (ir.ATOMIC_OP.ADD, ir.ATOMIC_OP.FADD, ir.ATOMIC_OP.OR, ir.ATOMIC_OP.XOR)


class Recorder:
    def __init__(self, watch: Watch) -> None:
        self.watch = watch
        self.atomic: dict[str, Any] | None = None  # set inside an atomic that the interpreter makes of plain accesses
        self._sites: dict[tuple[Any, ...], tuple[int, Site]] = {}
        self._logs: dict[Extent | None, Log] = {}
        self._atomics = Log(0)
        self._weight = self._time = self._moment = 0
        self._program = -1
        self._last_polls: dict[int, bytes] = {}  # by site, since the last plain access

    def add(self, op: Op, value: Any, result: Any = None, **traits: Any) -> None:
        """Follows the access, which the address check has just seen."""
        if (touch := self.watch.last) is None:
            return
        number, site = self._site(op, touch.size, traits)
        (x, y, z), (width, height, _) = interpreter_builder.grid_idx, interpreter_builder.grid_dim
        if (program := x + width * (y + height * z)) != self._program:
            self._program, self._moment = program, 0
            self._last_polls.clear()
        if not site.can_order:
            self._last_polls.clear()
        elif result is not None and self._is_spinning(number, touch, result):
            return
        self._time += 1
        self._moment += 1
        values = touch.select(np.asarray(value.data))
        bits = values.view(_UNSIGNED[values.itemsize])
        entry = Entry(touch.addresses, bits, number, program, self._moment, self._time)
        if site.can_order and self._atomics.weight <= records.MOST_RECORDS:
            # With no fences here, all that counts of a volatile load is that the program has polled.
            is_volatile = op is Op.LOAD
            self._atomics.add(entry._replace(addresses=touch.addresses[:1], values=bits[:1]) if is_volatile else entry)
        if touch.is_within_one:
            self._keep(touch.extents[0], entry, op)
        else:
            self._share_out(touch.extents, entry, op)

    def pass_barrier(self) -> None:
        self._moment = (self._moment >> EPOCH_SHIFT) + 1 << EPOCH_SHIFT

    def finish(self) -> None:
        narrow = [site for _, site in self._sites.values()]
        sites = Sites([*narrow, *(site._replace(size=WIDEST) for site in narrow)])
        grid, no_warps = interpreter_builder.grid_dim, "the interpreter has no warps"
        analysis = Analysis(self.watch.launches, sites, grid, self._all_atomics, no_warps)
        for extent, log in self._logs.items():
            is_poisoned = extent is not None and extent.poison is not None
            if (log.has_writes or is_poisoned) and not log.is_whole:
                analysis.note_sampling()
            if (log.has_writes or is_poisoned) and log.entries:
                analysis.examine(extent or unknown_memory(log.addresses()), log.records(wide_sites=len(narrow)))

    def _all_atomics(self) -> Array:
        if not any(site.polls for _, site in self._sites.values()):
            return Log(0).records()
        if self._atomics.weight > records.MOST_RECORDS:
            raise TooManyAtomicsError
        return self._atomics.records()

    def _site(self, op: Op, size: int, traits: dict[str, Any]) -> tuple[int, Site]:
        frame = addresses.kernel_frame()
        code = frame.f_code
        key = (id(code), frame.f_lasti, op, size, *traits.values())
        if key not in self._sites:
            is_heeded = op is not Op.ATOMIC_UPDATE or not _drops_result(code, frame.f_lasti)
            site = Site(op, size, code.co_filename, frame.f_lineno, is_heeded=is_heeded, **traits)
            self._sites[key] = (len(self._sites), site)
        return self._sites[key]

    def _is_spinning(self, site: int, touch: Touch, result: Any) -> bool:
        seen: bytes = touch.addresses.tobytes() + result.data.tobytes()
        is_repeat = self._last_polls.get(site) == seen
        self._last_polls[site] = seen
        return is_repeat

    def _share_out(self, extents: list[Extent], entry: Entry, op: Op) -> None:
        left = np.ones(entry.addresses.size, dtype=bool)
        for extent in (*extents, None):
            inside = left & (entry.addresses >= extent.address) & (entry.addresses < extent.end) if extent else left
            self._keep(extent, entry._replace(addresses=entry.addresses[inside], values=entry.values[inside]), op)
            left = left & ~inside

    def _keep(self, extent: Extent | None, entry: Entry, op: Op) -> None:
        if extent not in self._logs:
            self._logs[extent] = Log(extent.address if extent else 0)
        log = self._logs[extent]
        log.has_writes |= op not in (Op.LOAD, Op.ATOMIC_LOAD)
        before = log.weight
        log.add(entry)
        self._weight += log.weight - before
        while self._weight > records.MOST_RECORDS:
            # Most accesses are loads of inputs, which will hardly turn out to matter.
            large = [each for each in self._logs.values() if each.weight * 4 * len(self._logs) >= self._weight]
            max(large, key=lambda each: (not each.has_writes, each.weight)).halve()
            self._weight = sum(each.weight for each in self._logs.values())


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


@lru_cache(maxsize=256)
def _drops_result(code: CodeType, offset: int) -> bool:
    """Whether the call at this offset is a statement of its own."""
    following = (each.opname for each in dis.get_instructions(code) if each.offset > offset)
    return next((name for name in following if name != "CALL"), None) == "POP_TOP"
