"""Records the accesses of one interpreted launch, in bounded memory."""

import dis
from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np
from triton.runtime.interpreter import interpreter_builder

from specrun.backends.triton import addresses
from specrun.backends.triton.addresses import Touch, Watch
from specrun.backends.triton.extents import Extent
from specrun.backends.triton.trace import records
from specrun.backends.triton.trace.analysis import Analysis, unknown_memory
from specrun.backends.triton.trace.logs import Entry, Log
from specrun.backends.triton.trace.ordering import TooManyAtomicsError
from specrun.backends.triton.trace.records import EPOCH_SHIFT, WIDEST, Array, Op, Site, Sites

_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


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
        analysis.finish()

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


@lru_cache(maxsize=256)
def _drops_result(code: CodeType, offset: int) -> bool:
    """Whether the call at this offset is a statement of its own."""
    following = (each.opname for each in dis.get_instructions(code) if each.offset > offset)
    return next((name for name in following if name != "CALL"), None) == "POP_TOP"
