"""The decisions about one launch on a GPU: whether to trace it, which accesses to leave out, and how often to make it.

The idea. A launch is made with a buffer whose size follows that of its tensors. If its records do not fit, its tensors
are put back, and it is made once for each `PageShare` of the addresses. Every access lies in one share, and accesses
that conflict lie in the same one, so together these runs show what one endless buffer would.

Where it can, a `screen` keeps the accesses that nobody contests out of the buffer.

Each pointer is held to a window, which at first is its own tensor. An offset may rightly lead into another one. If a
withheld access turns out to be such, that window is opened, and the launch starts again.

Nothing here calls the driver; `compiled` does. So all of it is tested on buffers that a GPU once wrote.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from specrun.backends.protocol import Launches
from specrun.backends.triton.extents import Extent, extents_of
from specrun.backends.triton.trace import records as limits
from specrun.backends.triton.trace.analysis import KernelCall, notes_stores, trace_of, unread_in, watches_loads
from specrun.backends.triton.trace.binary import TracedBinary
from specrun.backends.triton.trace.buffer import FilledBuffer, Launcher, Window, run_within, widest_window
from specrun.backends.triton.trace.ptx.survey import SpotKind
from specrun.backends.triton.trace.reading import Operands, Reader, TraceBounds, use_table
from specrun.backends.triton.trace.records import RECORD, Array, Op, PageShare, TooLongError
from specrun.backends.triton.trace.screen import MOST_PROGRAMS, Screen, Screens
from specrun.model.checks import Level
from specrun.tensors import nested

MOST_SITES = 2**15
_FILLED = 0.7  # of the buffer, by one share; pages differ in how often they are touched
_LEAST_ROOM, _MOST_ROOM = 2**17, 2**30  # records; the clock has 31 bits
MOST_UNSPLIT = 2**26  # records that no share can part; they all go to the host
_MANY_SHARES = 32  # beyond so many, a buffer of up to `MOST_UNSPLIT` records saves launches
_SHARE_OF_FREE_MEMORY = 1 / 5  # sifting takes three times the buffer again


class TracedLaunch:
    def __init__(self, binary: TracedBinary, launches: Launches, grid: Sequence[int], values: Sequence[Any]) -> None:
        """`values` has one for each of the kernel's parameters."""
        self.binary, self.launches, self._values = binary, launches, tuple(values)
        self._grid, self._trace = tuple(map(int, grid)), trace_of(launches)
        self._opened: set[int | None] = set()  # owners that reach beyond their own tensor
        self._before: dict[Extent, tuple[Any, Any]] = {}  # the memory that may have been written, and what it held
        self._has_overflowed = False

    def is_called_for(self) -> bool:
        """Whether a trace of it could show anything that the level asks for."""
        programs = math.prod(self._grid)
        if self.launches.level is Level.THOROUGH or self.launches.traces_all:
            return True
        if not programs or self.binary.may_conflict(programs):
            return programs > 0
        loaded = (spot.owner for spot in self.binary.distinct_accesses if spot.site.op is Op.LOAD)
        suspects = [each for owner in loaded for each in (self._extents if owner is None else [self._owners[owner]])]
        is_watched = any(extent and watches_loads(self._trace, extent) for extent in suspects)
        return is_watched or self.binary.may_conflict(programs, self._owners)

    def note_if_too_long(self) -> str | None:
        """Why its kernel cannot be traced, if a record could not tell its instructions apart."""
        if len(self.binary.survey.spots) <= MOST_SITES:
            return None
        self._trace.too_long = f"its kernel has over {MOST_SITES:,} instructions to record"
        return self._trace.too_long

    def may_wait(self) -> bool:
        """Whether its programs may wait for each other."""
        return self.binary.survey.has_loop and self.binary.survey.polls

    def crowding(self, room: int, room_if_traced: int) -> str | None:
        """For a launch that `may_wait`, given how many programs the GPU holds. Traced, each needs more registers."""
        if room_if_traced < math.prod(self._grid) <= room:
            return "its programs may wait for each other, and traced they would not all run at once"
        return None

    def give_up(self, reason: str) -> None:
        """Afterwards the tensors are as they were, so the launch can be made untraced."""
        self._put_back()
        self._trace.not_checked("untraceable", f"the trace of a launch: {reason}")

    def make(self, launcher: Launcher, free_memory: Callable[[], int], device: Any = "cpu") -> None:
        """Makes the launch as often as it takes, and adds what it shows to the trace. `device` is the kernel's."""
        survey = self.binary.survey
        for name in sorted(survey.unseen):
            self._trace.not_checked("unknown-instruction", f"accesses by {name}: the trace cannot follow them")
        if survey.mixes_programs:
            text = "races between programs that one block runs in turn: the trace cannot tell where each begins"
            self._trace.not_checked("programs-share-a-block", text, "races")
        if self.may_wait():  # if a right access were withheld, some program might wait for ever
            self._opened |= {spot.owner for spot in self.binary.distinct_accesses if spot.is_indirect}
        arguments = dict(zip(self.binary.signature, self._values, strict=False))
        call = KernelCall(self.binary.function, arguments, self._grid)
        reader = Reader(self.binary, self.launches, call, self._operands)
        try:
            self._make_in_shares(launcher, reader, free_memory, Screens(self._screenable(), free_memory, device))
        except TooLongError as error:
            self._trace.too_long = str(error)
        reader.finish()

    def _make_in_shares(
        self, launcher: Launcher, reader: Reader, free_memory: Callable[[], int], screens: Screens
    ) -> None:
        def affordable() -> int:
            return min(int(_SHARE_OF_FREE_MEMORY * free_memory()) // RECORD.itemsize, _MOST_ROOM)

        size = sum(each.geometry.count * each.itemsize for each in set(self._owners) if each)
        most = limits.MOST_RECORDS
        if size > most * RECORD.itemsize:
            most = max(most, min(size // RECORD.itemsize, affordable()))
        ample = min(most, max(_LEAST_ROOM, size // 4))
        shares, room = [PageShare()], min(most, _LEAST_ROOM) if self._written <= screens.by_tensor.keys() else ample
        while shares:
            share = shares.pop()
            written = self._run(launcher, share, room, reader.bounds, screens)
            if right := self._rightly_outside(written.withheld, reader.bounds):
                assert not right <= self._opened
                self._opened |= right
                screens.remove()  # accesses through an open window would pass them by
                shares.append(share)
            elif not screens.accept(written.has_changed, partial(self._use_table, written.passed, screens)):
                room = max(room, ample)
                shares.append(share)
            elif written.wanted <= room:
                if written.wanted:
                    reader.read(written.log, written.passed, share)
            elif room < most or not self._has_overflowed:
                room, self._has_overflowed = most, True
                shares.append(share)
            elif len(written.withheld) >= min(room, limits.MOST_RECORDS) // 2:
                reader.note_strays(written.withheld)
                raise TooLongError("too many of its accesses are out of bounds")
            elif (self.binary.survey.polls or share.width == 1) and written.wanted <= min(MOST_UNSPLIT, affordable()):
                # Splitting would not help. Under another schedule there may be a few more.
                room = most = written.wanted * 5 // 4
                shares.append(share)
            elif share.width > 1:
                if written.wanted > _MANY_SHARES * room:
                    room = most = max(room, min(written.wanted // 4, MOST_UNSPLIT, affordable()))
                shares += share.split(math.ceil(written.wanted / (_FILLED * room)))
            else:
                what = "are to one page of memory, or may order programs"
                raise TooLongError(f"{written.wanted:,} of its accesses {what}")
            del written  # before the next buffer is allocated

    def _rightly_outside(self, withheld: Array, bounds: TraceBounds) -> set[int | None]:
        """The owners of accesses that left their window for another tensor, and may do so."""
        if not len(withheld):
            return set()
        is_stray, _ = bounds.sort_out(withheld)
        return {self.binary.survey.spots[site].owner for site in np.unique(withheld["site"][~is_stray])}

    def _screenable(self) -> dict[Extent, int]:
        """The tensors of which only contested writes matter, each with the bytes of its widest access."""
        survey, spots = self.binary.survey, self.binary.distinct_accesses
        # Each access must pass the screen: by the recording function, through its own window, and from a known warp.
        if survey.bars_calls or survey.polls or survey.no_warps or self.binary.kernel.metadata.num_ctas > 1:
            return {}
        tensors = [
            None if spot.owner is None or spot.kind is SpotKind.BOX else self._owners[spot.owner] for spot in spots
        ]
        if None in tensors or self.binary.forges_pointers:
            return {}
        if math.prod(self._grid) > MOST_PROGRAMS or _overlap(self._extents):
            return {}
        widths = {each: 1 for each in self._written if not each.has_gaps and not notes_stores(each)}
        for spot, extent in zip(spots, tensors, strict=True):
            if extent in widths:
                widths[extent] = max(widths[extent], spot.site.size)
        return widths

    def _use_table(self, passed: Array, screens: Screens) -> Array:
        """False only where leaving a load out would spare a screen."""
        spots = self.binary.survey.spots
        table = use_table(spots, passed)
        table[[spot.owner is None or self._owners[spot.owner] not in screens.by_tensor for spot in spots]] = True
        table[:, self.binary.kernel.metadata.num_warps :] = True
        return table

    def _run(
        self, launcher: Launcher, share: PageShare, room: int, bounds: TraceBounds, screens: Screens
    ) -> FilledBuffer:
        self._put_back()
        for extent in self._written - self._before.keys():
            memory = extent.memory()
            self._before[extent] = memory, memory.clone()
        return run_within(self.binary, bounds, list(self._windows(bounds, screens.by_tensor)), launcher, share, room)

    def _put_back(self) -> None:
        for memory, before in self._before.values():
            memory.copy_(before)

    def _windows(self, bounds: TraceBounds, screens: dict[Extent, Screen]) -> Iterator[Window]:
        """Loads that stay inside a tensor which nothing writes are most of all accesses, and need no record."""
        widest = widest_window(self._extents if bounds.knows_all_memory else [])
        written, summed = self._written, self._only_summed()
        if not self._has_overflowed:
            summed = {each for each in summed if each in screens}
        for owner, extent in enumerate(self._owners):
            if extent is None or self.binary.forges_pointers or owner in self._opened:
                yield widest
            else:
                loads_matter = extent not in self._operands.unwatched
                screen = screens.get(extent, Screen())._replace(passes_loads=loads_matter)
                yield Window(extent.address, extent.end, loads_matter or extent in written - summed, screen)
        yield widest

    @property
    def _written(self) -> set[Extent]:
        writers = {spot.owner for spot in self.binary.distinct_accesses if spot.site.writes}
        tensors = {None if owner is None or owner in self._opened else self._owners[owner] for owner in writers}
        if None in tensors or (writers and self.binary.forges_pointers):
            return set(self._extents)
        return {each for each in tensors if each}

    def _only_summed(self) -> set[Extent | None]:
        """Tensors that only full atomics touch. Those cannot conflict, and a histogram has too many for any share."""
        others = {
            spot.owner for spot in self.binary.distinct_accesses if spot.site.op <= Op.STORE or spot.site.is_local
        }
        if None in others or others & self._opened or self.binary.forges_pointers:
            return set()
        return set(self._owners) - {self._owners[owner] for owner in others if owner is not None}

    @cached_property
    def _operands(self) -> Operands:
        unwatched = [extent for extent in self._extents if not self._has_loads_that_matter(extent)]
        return Operands(self._extents, self._owners, self._given, unwatched)

    def _has_loads_that_matter(self, extent: Extent) -> bool:
        if extent.has_gaps or unread_in(self._trace, extent):
            return True
        if extent.poison is None:
            return False
        readers = {spot.owner for spot in self.binary.distinct_accesses if spot.site.op is not Op.STORE}
        is_read = any(owner is None or self._owners[owner] is extent for owner in readers)
        if not is_read or extent not in self._owners:
            return True  # which spares looking at it
        return bool((extent.memory() == extent.poison).any())  # an earlier launch has mostly written all of it

    @cached_property
    def _extents(self) -> list[Extent]:
        return extents_of(self.launches, self._values)

    @cached_property
    def _given(self) -> list[Any]:
        """The argument for each parameter that leads to memory; None if they cannot be matched."""
        count = len(self.binary.survey.parameters)
        given = list(leading_to_memory(tuple(self.binary.signature.values()), self._values))
        return given if len(given) == count else [None] * count

    @property
    def _given_tensors(self) -> list[Any]:
        """Like `_given`, but a descriptor is replaced by its tensor."""
        return [next(iter(nested.tensors_in(argument)), None) for argument in self._given]

    @cached_property
    def _owners(self) -> list[Extent | None]:
        by_address = {extent.address: extent for extent in self._extents}
        tensors = self._given_tensors
        return [None if each is None else by_address[each.untyped_storage().data_ptr()] for each in tensors]


class FencedLaunch(TracedLaunch):
    """A program's own launch, which is made just once. Only the accesses that it withholds are recorded."""

    def __init__(
        self,
        binary: TracedBinary,
        launches: Launches,
        grid: Sequence[int],
        values: Sequence[Any],
        reach: Callable[[Any], Extent | None],
    ) -> None:
        """`reach` gives the elements that the pointer to a tensor may reach."""
        super().__init__(binary, launches, grid, values)
        self._owners = [None if each is None else reach(each) for each in self._given_tensors]
        self._extents = [each for each in self._owners if each]

    def make(self, launcher: Launcher, free_memory: Callable[[], int], device: Any = "cpu") -> None:
        operands = Operands(self._extents, self._owners, self._given, [])
        bounds = TraceBounds(self.binary, self.binary.survey.spots, operands)
        widest = widest_window(self._extents if bounds.knows_all_memory else [])._replace(is_watched=False)
        # With the addresses of two tensors, a kernel may rightly step from one into the other.
        keeps_to_owners = not self.binary.may_subtract_addresses and not self.binary.forges_pointers
        owners = (*self._owners, None)
        windows = [Window(each.address, each.end) if each and keeps_to_owners else widest for each in owners]
        withheld = run_within(self.binary, bounds, windows, launcher, PageShare(), _LEAST_ROOM).withheld
        if len(withheld):
            self._trace.strays.append(bounds.finding(withheld, self.launches))


def _overlap(extents: list[Extent]) -> bool:
    in_order = sorted(extents, key=lambda extent: extent.address)
    return any(one.end > other.address for one, other in itertools.pairwise(in_order))


def leading_to_memory(kinds: Any, values: Any) -> Iterator[Any]:
    """The values for those kinds of a binary's signature that are pointers or descriptors."""
    if isinstance(kinds, tuple):
        for kind, value in zip(kinds, values, strict=True) if len(kinds) == len(values) else ():
            yield from leading_to_memory(kind, value)
    elif str(kinds).startswith(("*", "tensordesc")):
        yield values
