"""The interpreter's recorder. It costs little, so it listens to a case's ordinary run and needs no other.

The hooks come first. They hand each access to the launch's `InterpreterRecorder`, which keeps a `TensorLog` for each
tensor, in bounded memory, and gives the analysis those that matter when the launch ends.
"""

import dis
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np
from triton._C.libtriton import ir
from triton.runtime.interpreter import interpreter_builder

from specrun.backends.launch import Launch
from specrun.backends.protocol import Launches
from specrun.backends.triton import addresses
from specrun.backends.triton.addresses import Touch, Watch
from specrun.backends.triton.bounds import kernel_frame
from specrun.backends.triton.extents import Extent
from specrun.backends.triton.state import first_meeting, state
from specrun.backends.triton.trace import records
from specrun.backends.triton.trace.analysis import (
    Analysis,
    KernelCall,
    trace_of,
    unknown_memory,
    unread_in,
    watches_loads,
)
from specrun.backends.triton.trace.records import (
    ANY_WARP,
    EPOCH_SHIFT,
    PAGE_SHIFT,
    RECORD,
    WIDEST,
    AccessSite,
    Array,
    Op,
    SiteTable,
    TooLongError,
)
from specrun.model.signals import own_work

_ACQUIRING = (ir.MEM_SEMANTIC.ACQUIRE, ir.MEM_SEMANTIC.ACQUIRE_RELEASE)
_RELEASING = (ir.MEM_SEMANTIC.RELEASE, ir.MEM_SEMANTIC.ACQUIRE_RELEASE)
_IDLE_WITH_ZERO = (ir.ATOMIC_OP.ADD, ir.ATOMIC_OP.FADD, ir.ATOMIC_OP.OR, ir.ATOMIC_OP.XOR)
_MAY_LOSE = (ir.ATOMIC_OP.MIN, ir.ATOMIC_OP.MAX, ir.ATOMIC_OP.UMIN, ir.ATOMIC_OP.UMAX)
_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
_SMALLEST = 16  # an entry takes as much memory as so many of its elements
_MOST_PARTS = 16  # of MOST_RECORDS each. A logged access takes a quarter of a record's memory

_recorder: "InterpreterRecorder | None" = None
# Of the case, by the pinned config. They lead to its tensors, which must not outlive it.
_first_runs: WeakValueDictionary[tuple[str, ...], Launches] = WeakValueDictionary()


@contextmanager
def recorded(launch: Launch) -> Iterator[None]:
    global _recorder
    watch = addresses.watch
    if watch and records.is_wanted(watch.launches):
        if watch.launches.traced or _is_first_run(watch.launches):
            _recorder = InterpreterRecorder(watch)
        else:
            trace_of(watch.launches).needs_run = True
    recorder = _recorder
    try:
        yield
    finally:
        _recorder = None
    if recorder:
        with own_work():
            recorder.finish(KernelCall(launch.function, launch.arguments, interpreter_builder.grid_dim))


def _is_first_run(launches: Launches) -> bool:
    """Nobody asks for the trace of a later one, with other fills or values."""
    if first_meeting(state.met_in_case, _first_runs):
        _first_runs.clear()
    return _first_runs.setdefault(launches.pins, launches) is launches


def load(original: Callable[..., Any], builder: Any, *args: Any, **kwargs: Any) -> Any:
    loaded = original(builder, *args, **kwargs)
    if _recorder and _recorder.atomic:
        _recorder.add(Op.ATOMIC_LOAD, loaded, loaded, **_recorder.atomic)
    elif _recorder:
        _recorder.add(Op.LOAD, loaded, loaded, is_volatile=kwargs.get("is_volatile", args[-1]) is True)
    return loaded


def store(original: Callable[..., None], builder: Any, pointers: Any, value: Any, *args: Any) -> None:
    original(builder, pointers, value, *args)
    if _recorder:
        _recorder.add(Op.ATOMIC_STORE if _recorder.atomic else Op.STORE, value, **(_recorder.atomic or {}))


def update(original: Callable[..., Any], builder: Any, *args: Any) -> Any:
    old = original(builder, *args)
    operation, _, value, _, sem, scope = args
    if _recorder:
        traits = _traits(sem, scope) | {
            "zero_is_idle": operation in _IDLE_WITH_ZERO,
            "may_lose": operation in _MAY_LOSE,
        }
        _recorder.add(Op.ATOMIC_UPDATE, value, old, **traits)
    return old


def swap(original: Callable[..., Any], builder: Any, *args: Any) -> Any:
    old = original(builder, *args)
    _, _, value, sem, scope = args
    if _recorder:
        _recorder.add(Op.ATOMIC_UPDATE, value, old, may_lose=True, **_traits(sem, scope))
    return old


def as_atomic(original: Callable[..., Any], builder: Any, *args: Any) -> Any:
    if _recorder is None:
        return original(builder, *args)
    _recorder.atomic = _traits(*args[-2:])
    try:
        return original(builder, *args)
    finally:
        _recorder.atomic = None


def barrier(original: Callable[..., None], builder: Any) -> None:
    original(builder)
    if _recorder:
        _recorder.pass_barrier()


def _traits(sem: Any, scope: Any) -> dict[str, Any]:
    return {"acquires": sem in _ACQUIRING, "releases": sem in _RELEASING, "is_local": scope == ir.MEM_SYNC_SCOPE.CTA}


class LogEntry(NamedTuple):
    addresses: Array
    values: Array  # unsigned integers
    site: int
    program: int
    moment: int
    time: int


class InterpreterRecorder:
    def __init__(self, watch: Watch) -> None:
        self.watch = watch
        self.atomic: dict[str, Any] | None = None  # set inside an atomic that the interpreter makes of plain accesses
        self._sites: dict[tuple[Any, ...], tuple[int, AccessSite]] = {}
        self._logs: dict[Extent | None, TensorLog] = {}
        self._atomics = TensorLog()
        self._weight = self._time = self._moment = 0
        self._program = -1
        self._last_polls: dict[int, bytes] = {}  # by site, since the last access that is no poll

    def add(self, op: Op, value: Any, result: Any = None, **traits: Any) -> None:
        """Follows the access, which the address check has just seen."""
        if (touch := self.watch.last) is None:
            return
        number, site = self._site(op, touch.size, traits)
        (x, y, z), (width, height, _) = interpreter_builder.grid_idx, interpreter_builder.grid_dim
        if (program := x + width * (y + height * z)) != self._program:
            self._program, self._moment = program, 0
            self._last_polls.clear()
        if not site.polls:
            self._last_polls.clear()
        elif result is not None and self._is_spinning(number, touch, result):
            return
        self._time += 1
        self._moment += 1
        values = touch.select(np.asarray(value.data))
        bits = values.view(_UNSIGNED[values.itemsize])
        entry = LogEntry(touch.addresses, bits, number, program, self._moment, self._time)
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

    def finish(self, call: KernelCall) -> None:
        narrow = [site for _, site in self._sites.values()]
        sites = SiteTable([*narrow, *(site._replace(size=WIDEST) for site in narrow)])
        analysis = Analysis(self.watch.launches, sites, call, "the interpreter has no warps")
        analysis.order_by(self._all_atomics)
        for extent, log in self._logs.items():
            needs_all = log.has_writes or (extent is not None and bool(unread_in(analysis.trace, extent)))
            if log.is_given_up or (needs_all and log.is_thinned):
                analysis.trace.too_long = f"the interpreter keeps {_MOST_PARTS * records.MOST_RECORDS:,} accesses"
            matters = log.has_writes or (extent is not None and watches_loads(analysis.trace, extent))
            if matters and log.entries:
                memory = extent or unknown_memory(log.addresses())
                for part in log.parts():
                    analysis.examine(memory, part.records(wide_sites=len(narrow)))
        analysis.finish()

    def _all_atomics(self) -> Array:
        if not any(site.polls for _, site in self._sites.values()):
            return TensorLog().records()
        if self._atomics.weight > records.MOST_RECORDS:
            raise TooLongError("the interpreter cannot keep all its atomics")
        return self._atomics.records()

    def _site(self, op: Op, size: int, traits: dict[str, Any]) -> tuple[int, AccessSite]:
        frame = kernel_frame()
        code = frame.f_code
        key = (id(code), frame.f_lasti, op, size, *traits.values())
        if key not in self._sites:
            is_heeded = op is not Op.ATOMIC_UPDATE or not _drops_result(code, frame.f_lasti)
            site = AccessSite(op, size, code.co_filename, frame.f_lineno, is_heeded=is_heeded, **traits)
            self._sites[key] = (len(self._sites), site)
        return self._sites[key]

    def _is_spinning(self, site: int, touch: Touch, result: Any) -> bool:
        seen: bytes = touch.addresses.tobytes() + result.data.tobytes()
        is_repeat = self._last_polls.get(site) == seen
        self._last_polls[site] = seen
        return is_repeat

    def _share_out(self, extents: list[Extent], entry: LogEntry, op: Op) -> None:
        left = np.ones(entry.addresses.size, dtype=bool)
        for extent in (*extents, None):
            inside = left & (entry.addresses >= extent.address) & (entry.addresses < extent.end) if extent else left
            self._keep(extent, entry._replace(addresses=entry.addresses[inside], values=entry.values[inside]), op)
            left = left & ~inside

    def _keep(self, extent: Extent | None, entry: LogEntry, op: Op) -> None:
        if extent not in self._logs:
            self._logs[extent] = TensorLog(extent)
        log = self._logs[extent]
        log.has_writes |= op not in (Op.LOAD, Op.ATOMIC_LOAD)
        before = log.weight
        log.add(entry)
        self._weight += log.weight - before
        while self._weight > _MOST_PARTS * records.MOST_RECORDS:
            # Most accesses are loads of inputs, which will hardly turn out to matter.
            large = [each for each in self._logs.values() if each.weight * 4 * len(self._logs) >= self._weight]
            max(large, key=lambda each: (not each.has_writes, each.weight)).shed()
            self._weight = sum(each.weight for each in self._logs.values())


@lru_cache(maxsize=256)
def _drops_result(code: CodeType, offset: int) -> bool:
    """Whether the call at this offset is a statement of its own."""
    following = (each.opname for each in dis.get_instructions(code) if each.offset > offset)
    return next((name for name in following if name != "CALL"), None) == "POP_TOP"


class TensorLog:
    """The accesses to one tensor as they were made, a block at a time. They become records on demand."""

    def __init__(self, extent: Extent | None = None) -> None:
        self._extent = extent
        self.entries: list[LogEntry] = []
        self.weight = 0
        self.has_writes = False
        self.is_thinned = False  # it keeps only the loads that gave poison, which is enough while nothing writes
        self.is_given_up = False

    def add(self, entry: LogEntry) -> None:
        if entry.addresses.size and not self.is_given_up and (not self.is_thinned or self._holds_poison(entry)):
            self.entries.append(entry)
            self.weight += max(entry.addresses.size, _SMALLEST)

    def shed(self) -> None:
        """Makes room."""
        self.is_given_up, self.is_thinned = self.has_writes or self.is_thinned, True
        entries, self.entries, self.weight = self.entries, [], 0
        for entry in entries:
            self.add(entry)

    def _holds_poison(self, entry: LogEntry) -> bool:
        extent = self._extent
        if extent is None or extent.poison is None or entry.values.itemsize < extent.itemsize:
            return False
        elements = np.ascontiguousarray(entry.values).view(_UNSIGNED[extent.itemsize])
        return bool((elements == extent.poison % 2 ** (8 * extent.itemsize)).any())

    def parts(self) -> Iterator["TensorLog"]:
        """They share no page, and each is short enough to be analysed at once."""
        count = math.ceil(self.weight / records.MOST_RECORDS)
        if count == 1:
            yield self
            return
        for number in range(count):
            part = TensorLog()
            for entry in self.entries:
                kept = (entry.addresses >> PAGE_SHIFT) % count == number
                part.add(entry._replace(addresses=entry.addresses[kept], values=entry.values[kept]))
            if part.entries:
                yield part

    def addresses(self) -> Array:
        return np.concatenate([entry.addresses for entry in self.entries])

    def records(self, wide_sites: int = 0) -> Array:
        """Sorted by address. AccessSite n + `wide_sites`, if that is given, is site n with the size `WIDEST`."""
        if not self.entries:
            return np.zeros(0, RECORD)
        heads = np.zeros(len(self.entries), RECORD)
        _, values, heads["site"], heads["program"], heads["moment"], heads["time"] = zip(*self.entries, strict=True)
        heads["began"], heads["warp"] = heads["time"], ANY_WARP
        addresses, counts = self.addresses(), np.array([each.size for each in values])
        words = np.concatenate(values)[:, None]
        lanes = WIDEST // words.itemsize
        if wide_sites and len({each.itemsize for each in values}) == 1 and _are_vectors(addresses, counts, lanes):
            addresses, counts, words = addresses[::lanes], counts // lanes, words.ravel().view("u8").reshape(-1, 2)
            heads["site"] += wide_sites
        order = np.argsort(addresses, kind="stable")
        records = heads.take(np.repeat(np.arange(len(heads)), counts)[order])
        records["address"] = addresses[order]
        for name, word in zip(("low", "high"), words.T, strict=False):
            records[name] = word[order]
        return records


def _are_vectors(addresses: Array, counts: Array, lanes: int) -> bool:
    """Whether neighbours can be joined as a GPU would join them, which leaves far fewer records."""
    if (counts % lanes).any() or (addresses[::lanes] % WIDEST).any():
        return False
    steps = np.diff(addresses, append=0).reshape(-1, lanes)
    return bool((steps[:, :-1] == WIDEST // lanes).all())
